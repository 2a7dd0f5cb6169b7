"""The dashboard: static pages, and operations called with a cookie."""
