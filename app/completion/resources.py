"""Completes `@server:` and the addresses of that server's resources."""

from jace.agent_core.agent import Agent
from jace.agent_core.features.mcp.feature import McpServers
from jace.app.completion.fuzzy import Candidates
from jace.app.completion.items import Item


def servers_for(agent: Agent, typed: str) -> list[Item]:
    return [
        Item(f"@{name}:", "Resources of this MCP server")
        for name, server in agent.feature(McpServers).offered.items()
        if server.lists.has_resources and name.lower().startswith(typed.lower())
    ]


def resources_for(agent: Agent, typed: str) -> list[Item] | None:
    """`None` unless a server's name and a colon are typed. A template is completed up to its first gap."""
    name, colon, query = typed.partition(":")
    if not colon or not (server := agent.feature(McpServers).offered.get(name)):
        return None
    from jace.agent_core.features.mcp.report import resource_mentions

    mentions = resource_mentions(server)
    best = Candidates(mentions).best(query, agent.config.settings.prompt.completions)
    best.sort(key=lambda mention: mention != f"@{typed}")
    return [Item(text.partition("{")[0] if "{" in text else f"{text} ", mentions[text]) for text in best]
