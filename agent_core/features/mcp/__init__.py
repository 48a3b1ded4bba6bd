"""MCP servers: their tools, resources and prompts."""
