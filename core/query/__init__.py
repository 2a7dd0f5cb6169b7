"""Governed queries: typed intent in, exact and replayable answers out."""
