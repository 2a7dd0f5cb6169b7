"""Leases: who may use a resource, until when, and who is next."""
