"""The MCP servers and what each has, as pages."""

from jace.agent_core.agent import Agent
from jace.agent_core.errors import JaceError
from jace.agent_core.events.display import Page, Row
from jace.agent_core.features.mcp.feature import McpServers
from jace.agent_core.features.mcp.server import Server
from jace.agent_core.features.mcp.tools import full_name
from jace.agent_core.text import one_line, tokens
from jace.agent_core.text.language import Message, marked, plural, tr
from jace.agent_core.text.mentions import find_mentions

VIEWS = ("tools", "resources", "prompts", "logs")
_WORDS = {
    "tools": (marked("Tools of {name}"), marked("Tool"), marked("It has no tools.")),
    "resources": (marked("Resources of {name}"), marked("Resource"), marked("It has no resources.")),
    "prompts": (marked("Prompts of {name}"), marked("Prompt"), marked("It has no prompts.")),
    "logs": (marked("Logs of {name}"), marked("Log"), marked("It has no logs.")),
}
"""Each view's title, its column, and what it says when it is empty."""


def find_server(agent: Agent, name: str) -> Server:
    servers = agent.feature(McpServers).offered
    if server := servers.get(name) or {known.lower(): one for known, one in servers.items()}.get(name.lower()):
        return server
    known = Message("There are: {names}.", names=", ".join(servers)) if servers else _none(agent)
    raise JaceError("There is no MCP server named {name}. {known}", name=one_line(name, 60), known=known)


def page(agent: Agent, arguments: str) -> Page:
    """A page of `/mcp`. `arguments` is empty, or one of `VIEWS` and a server's name."""
    view, _, name = arguments.partition(" ")
    if not view:
        return _overview(agent)
    server = find_server(agent, name)
    title, column, empty = _WORDS.get(view, _WORDS["logs"])
    columns: tuple[str, ...] = (tr(column),)
    if view == "tools":
        direct, columns = _direct(agent), (tr("Tool"), tr("Offered"), tr("Tokens"))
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
    none = (
        tr(empty)
        if server.state == "ready" or view == "logs"
        else tr("It is {state_name}.", state_name=server.state_name)
    )
    text = " ".join(filter(None, ("" if rows else none, server.problem)))
    return Page(tr(title, name=server.name), columns, rows, text, newest_last=view == "logs")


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
        how = tr("{n} direct", n=len(sent)) if 0 < len(sent) < len(tools) else _offered(bool(sent)) if tools else ""
        cells = (name, server.state_name, str(len(tools)), how, tokens(sum(tool.tokens for tool in tools)))
        about = server.problem or " · ".join(filter(None, (server.log.clean(server.entry.target), server.protocol)))
        rows.append(Row(cells, opens=f"tools {name}", note=about, sign=server.state))
    cost = tr(
        "Each request carries {tokens} of their tools. Those on demand cost only their names.",
        tokens=plural("{n} token", "{n} tokens", spent),
    )
    untrusted = [
        tr("{path} is not trusted, so its servers do not run. /trust shows them.", path=consent.path)
        for consent in agent.config.pending
        if consent.path.name.endswith("mcp.json")
    ]
    notes = [*filter(None, (file.problem for file in agent.config.mcp_files)), *untrusted]
    notes += filter(None, (note() for note in agent.feature(McpServers).notes))
    text = "\n".join([cost, *notes] if rows else notes or [_none(agent).local])
    return Page(tr("MCP servers"), (tr("Server"), tr("State"), tr("Tools"), tr("Offered"), tr("Tokens")), rows, text)


def _none(agent: Agent) -> Message:
    file = agent.config.home / "mcp.json"
    return Message("No MCP server is set up. List them in {file} or the project's .mcp.json.", file=file)


def _offered(direct: bool) -> str:
    return tr("directly" if direct else "on demand")


def _direct(agent: Agent) -> set[str]:
    """The tools that are in each request, or will be in the first."""
    prompt = agent.history.prompt
    return {schema.name for schema in (prompt.tools if prompt else agent.tools.schemas())}
