"""Tokens, and who a caller is."""
