"""The HTTP API, derived from the operation registry."""
