"""A real browser, through an MCP server."""
