"""Towline: coordination, spend control and governed queries for fleets of AI agents."""
