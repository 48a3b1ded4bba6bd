"""The MCP servers and what each has, as pages."""

from jace.agent_core.agent import Agent
from jace.agent_core.errors import JaceError
from jace.agent_core.events.display import Page, Row
from jace.agent_core.features.mcp.feature import McpServers
from jace.agent_core.features.mcp.server import Server
from jace.agent_core.features.mcp.tools import full_name
from jace.agent_core.text import count, one_line, tokens
from jace.agent_core.text.mentions import find_mentions

VIEWS = ("tools", "resources", "prompts", "logs")


def find_server(agent: Agent, name: str) -> Server:
    servers = agent.feature(McpServers).offered
    if server := servers.get(name) or {known.lower(): one for known, one in servers.items()}.get(name.lower()):
        return server
    known = f"There are: {', '.join(servers)}." if servers else _none(agent)
    raise JaceError(f"There is no MCP server named {one_line(name, 60)}. {known}")


def page(agent: Agent, arguments: str) -> Page:
    """A page of `/mcp`. `arguments` is empty, or one of `VIEWS` and a server's name."""
    view, _, name = arguments.partition(" ")
    if not view:
        return _overview(agent)
    server = find_server(agent, name)
    columns: tuple[str, ...] = (view.capitalize()[:-1],)
    if view == "tools":
        direct, columns = _direct(agent), ("Tool", "Offered", "Tokens")
        rows = [
            Row((tool.name, _offered(tool.name in direct), f"{tool.tokens:,}"), note=one_line(tool.description))
            for tool in agent.feature(McpServers).tools_of(server)
        ]
    elif view == "resources":
        rows = [Row((mention,), note=about) for mention, about in resource_mentions(server).items()]
    elif view == "prompts":
        rows = [
            Row(
                (f"/{full_name(server.name, one.name)} {usage(server, one.name)}".rstrip(),),
                note=one_line(one.description or ""),
            )
            for one in server.lists.prompts
        ]
    else:
        rows = [Row((line,), note=line) for line in server.log.lines]
    none = f"It has no {view}." if server.state == "ready" or view == "logs" else f"It is {server.state}."
    text = " ".join(filter(None, ("" if rows else none, server.problem)))
    return Page(f"{view.capitalize()} of {server.name}", columns, rows, text, newest_last=view == "logs")


def usage(server: Server, prompt: str) -> str:
    arguments = [one for known in server.lists.prompts if known.name == prompt for one in known.arguments or ()]
    return one_line(" ".join(one.name.upper() if one.required else f"[{one.name.upper()}]" for one in arguments))


def resource_mentions(server: Server) -> dict[str, str]:
    """The mentions of a server's resources as one would type them, each with a few words."""
    lists = server.lists
    named = [(one.uri, one) for one in lists.resources] + [(one.uri_template, one) for one in lists.templates]
    return {
        _mention(one_line(f"{server.name}:{uri}", 1000)): one_line(one.description or one.name) for uri, one in named
    }


def _mention(target: str) -> str:
    return f"@{target}" if [found.target for found in find_mentions(f"@{target}")] == [target] else f'@"{target}"'


def _overview(agent: Agent) -> Page:
    feature, direct = agent.feature(McpServers), _direct(agent)
    rows, spent = [], 0
    for name, server in feature.offered.items():
        tools = feature.tools_of(server)
        sent = [tool for tool in tools if tool.name in direct]
        spent += sum(tool.tokens for tool in sent)
        how = f"{len(sent)} direct" if 0 < len(sent) < len(tools) else _offered(bool(sent)) if tools else ""
        cells = (name, server.state, str(len(tools)), how, tokens(sum(tool.tokens for tool in tools)))
        about = server.problem or " · ".join(filter(None, (server.log.clean(server.entry.target), server.protocol)))
        rows.append(Row(cells, opens=f"tools {name}", note=about, sign=server.state))
    cost = f"Each request carries {count(spent, 'token')} of their tools. Those on demand cost only their names."
    untrusted = [
        f"{consent.path} is not trusted, so its servers do not run. /trust shows them."
        for consent in agent.config.pending
        if consent.path.name.endswith("mcp.json")
    ]
    notes = [*filter(None, (file.problem for file in agent.config.mcp_files)), *untrusted]
    notes += filter(None, (note() for note in agent.feature(McpServers).notes))
    text = "\n".join([cost, *notes] if rows else notes or [_none(agent)])
    return Page("MCP servers", ("Server", "State", "Tools", "Offered", "Tokens"), rows, text)


def _none(agent: Agent) -> str:
    return f"No MCP server is set up. List them in {agent.config.home / 'mcp.json'} or the project's .mcp.json."


def _offered(direct: bool) -> str:
    return "directly" if direct else "on demand"


def _direct(agent: Agent) -> set[str]:
    """The tools that are in each request, or will be in the first."""
    prompt = agent.history.prompt
    return {schema.name for schema in (prompt.tools if prompt else agent.tools.schemas())}
