"""Tells the server which lines each branch has changed and not yet merged. No file's text is sent."""
