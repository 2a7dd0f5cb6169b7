"""Identities and their states."""
