"""/mcp, and the servers' prompts as commands."""

import asyncio
import shlex
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Literal

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, first_word, said
from jace.agent_core.commands.saving import overridden, save_and_apply
from jace.agent_core.errors import JaceError
from jace.agent_core.events.client import Completion
from jace.agent_core.events.display import Page, Report
from jace.agent_core.features.mcp.entry import Entry
from jace.agent_core.features.mcp.feature import McpServers
from jace.agent_core.features.mcp.settings import McpSettings
from jace.agent_core.settings.load import load
from jace.agent_core.text import one_line
from jace.agent_core.text.fuzzy import Candidates
from jace.agent_core.text.language import Message, marked, plural, tr
from jace.agent_core.tools.registry import MCP_PREFIX

if TYPE_CHECKING:
    import mcp_types as types

    from jace.agent_core.features.mcp.server import Server

_VERBS = ("restart", "logs", "disable", "enable", "resources", "prompts", "tools", "login", "logout")
_USAGE = f"[{'|'.join(_VERBS)} NAME]"
_DISABLED = ("mcp", "disabled")


async def mcp(agent: Agent, arguments: str) -> Outcome:
    from jace.agent_core.features.mcp.report import VIEWS, find_server, page

    feature = agent.feature(McpServers)
    word, name = first_word(arguments)
    verb = word.lower()
    if verb in ("", "list", "status") and not name:
        # The panel follows the servers as they start. What is printed cannot.
        await feature.wait_for_servers(() if agent.attended else feature.offered.values())
        return Outcome(page(agent, "").report(), action="mcp" if feature.offered else "")
    if verb not in _VERBS:
        if arguments not in feature.offered:
            raise JaceError("Use: /mcp {usage}", usage=_USAGE)
        verb, name = "tools", arguments
    if verb == "restart":
        await reread(agent)
        if agent.attended:
            await agent.ask_trust()
    if not name and len(feature.offered) != 1:
        raise JaceError(
            "Say which server: /mcp {verb} NAME. There are: {names}.",
            verb=verb,
            names=", ".join(feature.offered) or Message("none"),
        )
    server = find_server(agent, name or next(iter(feature.offered)))
    if verb not in VIEWS:
        return await _started(agent, server, await act(agent, verb, server))
    await feature.wait_for_servers(() if verb == "logs" and agent.attended else [server])
    shown = page(agent, f"{verb} {server.name}")
    if verb == "logs":
        return Outcome(Report(title=shown.title, text="\n".join(server.log.lines) or shown.text))
    return Outcome(shown.report())


async def mcp_page(agent: Agent, arguments: str) -> Page:
    from jace.agent_core.features.mcp.report import page

    return page(agent, arguments)


async def mcp_act(agent: Agent, verb: Literal["restart", "disable", "enable"], name: str) -> str:
    from jace.agent_core.features.mcp.report import find_server

    if verb == "restart":
        await reread(agent)
    return await act(agent, verb, find_server(agent, name))


async def reread(agent: Agent) -> None:
    """Read the settings again, so that a restart follows an edit of mcp.json."""
    agent.configure(await asyncio.to_thread(load, agent.config.origin))


async def act(agent: Agent, verb: str, server: "Server") -> str:
    """Start the action, and return at once with anything that the user should know."""
    note = ""
    if verb in ("login", "logout"):
        if not server.entry.url:
            raise JaceError("{name} is a program, not a URL, so there is nothing to sign in to.", name=server.name)
        await server.sign_out()
        server.may_sign_in = verb == "login"
        note = tr("Its tokens are forgotten.") if verb == "logout" else ""
    elif verb in ("disable", "enable"):
        before = agent.config.table(McpSettings).disabled
        names = [name for name in before if name != server.name] + ([server.name] if verb == "disable" else [])
        if set(names) != set(before):
            await save_and_apply(agent, {_DISABLED: names or None})
            note = overridden(agent.config, _DISABLED, marked("At the next start"))
        if verb == "enable" and server.entry.disabled:
            note = tr("For this session only, since {source} disables it.", source=server.entry.source)
    if verb in ("disable", "logout"):
        await server.stop()
    elif verb != "enable" or server.state in ("disabled", "failed"):
        server.start()
    return note


async def _started(agent: Agent, server: "Server", note: str) -> Outcome:
    feature = agent.feature(McpServers)
    await (server.settled() if server.may_sign_in and not agent.attended else feature.wait_for_servers([server]))
    if server.state == "ready":
        tools = len(feature.tools_of(server))
        state = plural("{name} is ready, with {n} tool.", "{name} is ready, with {n} tools.", tools, name=server.name)
    elif server.state == "starting" and server.wants_sign_in:
        state = tr("{name} waits for you to sign in.", name=server.name)
    else:
        state = (
            tr("{name} has failed.", name=server.name)
            if server.state == "failed"
            else tr("{name} is {state_name}.", name=server.name, state_name=server.state_name)
        )
    text = " ".join(filter(None, (state, server.problem, note)))
    return Outcome(Report(text=text, failed=True)) if server.problem else said(text)


async def wait_for_command(agent: Agent, name: str) -> None:
    """Wait for a server to start, since its prompts are known only then."""
    feature = agent.feature(McpServers)
    await feature.wait_for_servers(
        server for known, server in feature.offered.items() if name.startswith((MCP_PREFIX, f"{known}:"))
    )


def mention_prefixes(agent: Agent, typed: str) -> list[Completion]:
    """Complete `@server:`."""
    return [
        Completion(f"@{name}:", tr("Resources of this MCP server"))
        for name, server in agent.feature(McpServers).offered.items()
        if server.lists.has_resources and name.lower().startswith(typed.lower())
    ]


def prefixed_mentions(agent: Agent, typed: str) -> list[Completion] | None:
    """Complete a resource, or a template up to its first gap. `None` unless a server's name and a colon are typed."""
    name, colon, query = typed.partition(":")
    if not colon or not (server := agent.feature(McpServers).offered.get(name)):
        return None
    from jace.agent_core.features.mcp.report import resource_mentions

    mentions = resource_mentions(server)
    best = Candidates(mentions).best(query, agent.config.settings.prompt.completions)
    best.sort(key=lambda mention: mention != f"@{typed}")
    return [Completion(text.partition("{")[0] if "{" in text else f"{text} ", mentions[text]) for text in best]


def found_commands(agent: Agent) -> Iterator[Command]:
    for server in agent.feature(McpServers).offered.values():
        for prompt in server.lists.prompts:
            from jace.agent_core.features.mcp.report import usage
            from jace.agent_core.features.mcp.tools import full_name

            yield Command(
                full_name(server.name, prompt.name),
                one_line(prompt.description or tr("A prompt of {name}", name=server.name), 100),
                partial(_run_prompt, server, prompt),
                usage(server, prompt.name),
                aliases=(one_line(f"{server.name}:{prompt.name}"),),
            )


async def _run_prompt(server: "Server", prompt: "types.Prompt", agent: Agent, text: str) -> Outcome:
    from jace.agent_core.features.mcp.results import cut, read_content, room

    context, parts = agent.context(), []
    messages = (await server.prompt(prompt.name, _values(prompt, text))).messages
    mixed = any(message.role != "user" for message in messages)
    for message in messages:
        content = await read_content([message.content], server.name, context)
        parts.append(f"{message.role}: {content.text}" if mixed else content.text)
        agent.feature(McpServers).prompt_images += content.images
    if not "".join(parts).strip():
        raise JaceError("The prompt {name} of {name2} is empty.", name=one_line(prompt.name), name2=server.name)
    return Outcome(prompt=cut("\n\n".join(parts), room(context)))


def _values(prompt: "types.Prompt", text: str) -> dict[str, str]:
    """A prompt's arguments, by `name=value` or by position. The last takes all the words that are left."""
    arguments = {one.name: one for one in prompt.arguments or ()}
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape, lexer.quotes = True, "", "", '"'
    try:
        words = list(lexer)
    except ValueError:
        words = text.split()
    named = [word for word in words if "=" in word and word.partition("=")[0] in arguments]
    values = dict(word.split("=", 1) for word in named)
    words, free = [word for word in words if word not in named], [name for name in arguments if name not in values]
    if words and not free:
        raise JaceError(
            "Every argument has a value, and this is left over: {words}", words=one_line(" ".join(words), 60)
        )
    values |= dict(zip(free, words, strict=False))
    if len(words) > len(free):
        values[free[-1]] = text if len(arguments) == 1 else " ".join(words[len(free) - 1 :])
    if missing := [one for name, one in arguments.items() if one.required and name not in values]:
        needs = ", ".join(f"{one.name} ({one.description})" if one.description else one.name for one in missing)
        raise JaceError(
            "The prompt {name} needs: {needs}. Give them in order, or as name=value.",
            name=one_line(prompt.name),
            needs=one_line(needs, 500),
        )
    return values


async def status_rows(agent: Agent) -> list[tuple[str, str]]:
    servers = agent.feature(McpServers).servers
    return [(tr("MCP servers"), ", ".join(f"{name} ({server.state_name})" for name, server in servers.items()))]


COMMANDS = (
    Command(
        "mcp", "MCP servers: their state, tools and cost", mcp, _USAGE, choices=lambda _: _VERBS, topic="Extensions"
    ),
)


async def add_mcp_server(agent: Agent, entry: Entry) -> None:
    """Start a server that the client brings, for this run only."""
    agent.feature(McpServers).add(entry)


QUERIES = (mcp_page, mcp_act, add_mcp_server)
