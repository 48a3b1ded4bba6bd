"""MCP servers. They are listed in mcp.json."""

from jace.agent_core.settings.sections.base import Section


class Mcp(Section):
    """MCP servers. They are listed in mcp.json."""
