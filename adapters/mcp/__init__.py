"""The registry's tools over MCP's streamable HTTP."""
