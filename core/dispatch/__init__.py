"""Runs operations for every front end, within the limits on each caller."""
