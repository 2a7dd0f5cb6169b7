"""Reads a question in ordinary words against one source, with no model. Every word is used or refused."""
