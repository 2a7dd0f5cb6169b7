"""Installs the hooks and the MCP server in an agent CLI's settings, and removes them."""
