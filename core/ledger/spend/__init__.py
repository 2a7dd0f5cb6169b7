"""Measuring and pricing usage, and booking each response once."""
