"""Runs the part of a plan that a database can do exactly there. The local engine finishes the rest.

`expressions` writes single values, `statements` decides what is sent, and `fetching` runs it.
"""
