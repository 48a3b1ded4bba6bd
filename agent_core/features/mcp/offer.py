"""Decides which of the servers' tools go into a conversation's requests, and tells its model of the rest."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from jace.agent_core.engine.run import Run
from jace.agent_core.events import Notice, PromptSet, Reminder
from jace.agent_core.events.data import encode
from jace.agent_core.events.messages import ToolSchema
from jace.agent_core.features.mcp.server import Server
from jace.agent_core.features.mcp.settings import McpSettings
from jace.agent_core.features.mcp.tools import McpTool, cost, full_name, index
from jace.agent_core.llm.chat_messages import wire_name
from jace.agent_core.llm.failures import ModelError
from jace.agent_core.llm.schemas import portable
from jace.agent_core.llm.tokens import estimate, shorten
from jace.agent_core.text import count, local_some, printable
from jace.agent_core.text.language import tr
from jace.agent_core.tools.registry import MCP_PREFIX

Tools = list[McpTool[Any]]
_SERVER, _GONE = "mcp:", "mcp-gone"
_PLAIN = "Its tools are those in your list."
_ABOUT_TOOLS = re.compile(r"schema|function[._ ](?:parameters|declarations)|\btools\b|\bparameters\b", re.IGNORECASE)
_POSITION = re.compile(r"(?:function_?declarations|tools)(?:\[|\.|', )(\d+)", re.IGNORECASE)
_COMMON_KEYS = {"type", "properties", "required", "description", "name", "parameters", "function", "path", "tools"}


def within_budget(tools: Iterable[McpTool[Any]], window: int | None, settings: McpSettings) -> Tools:
    """The tools that fit: whole servers, the smallest first, since half a server misleads a model."""
    tools = list(tools)
    room, places = _budget(window, settings), settings.direct_tools
    by_server: dict[str, Tools] = {}
    for tool in tools:
        by_server.setdefault(tool.server.name, []).append(tool)
    chosen = set()
    for tokens, name in sorted((sum(tool.tokens for tool in own), name) for name, own in by_server.items()):
        if tokens <= room and len(by_server[name]) <= places:
            room, places = room - tokens, places - len(by_server[name])
            chosen.add(name)
    return sorted((tool for tool in tools if tool.server.name in chosen), key=lambda tool: tool.server.name)


def _budget(window: int | None, settings: McpSettings) -> int:
    return int((window or settings.assumed_window) * settings.direct_share)


class ToolOffer:
    """The servers' tools in one request of one run."""

    def __init__(self, run: Run, refused: Collection[str]) -> None:
        self._run, self._refused = run, refused
        self._settings = run.context.config.table(McpSettings)
        self._window = run.spec.model.endpoint.context_window
        self._tools: Tools = [tool for tool in run.spec.tools if isinstance(tool, McpTool)]

    @property
    def _prompt(self) -> PromptSet:
        return self._run.history.prompt or self._run.spec.fresh_prompt()

    @property
    def _direct(self) -> dict[str, ToolSchema]:
        return {schema.name: schema for schema in self._prompt.tools if schema.name.startswith(MCP_PREFIX)}

    def fit(self) -> None:
        """Choose the tools, where that loses no cache: before the first reply, or for a smaller model."""
        begun = any(message.role == "assistant" for message in self._run.history.messages)
        current = {tool.name: tool for tool in self._tools}
        used = sum(
            current[name].tokens if name in current and current[name].schema == schema else cost(schema)
            for name, schema in self._direct.items()
        )
        if not begun or used > _budget(self._window, self._settings):
            accepted = [tool for tool in self._tools if tool.name not in self._refused]
            self._set([tool.schema for tool in within_budget(accepted, self._window, self._settings)])

    def drop(self, error: ModelError) -> set[str]:
        """Take out the tools that the provider refuses. Through `use_tool` they still work."""
        direct = self._direct
        if not direct or error.kind != "refused" or not (names := self._culprits(str(error.what))):
            return set()
        self._set([schema for name, schema in direct.items() if name not in names])
        listed = local_some(sorted(names), 8)
        text = tr(
            "{what} Dropped from the request, which is sent again: {listed}. On demand, they still work.",
            what=error.what,
            listed=listed,
        )
        self._run.context.emit(Notice(level="warning", text=text))
        return names

    def announce(self, servers: Collection[Server]) -> None:
        for topic, text in self._news(servers):
            if text != self._run.history.reminded.get(topic):
                self._run.context.emit(Reminder(topic=topic, text=text))

    def _news(self, servers: Collection[Server]) -> Iterator[tuple[str, str]]:
        """By topic, what the model should know beyond its list of tools."""
        reminded = self._run.history.reminded
        told = {topic.removeprefix(_SERVER) for topic in reminded if topic.startswith(_SERVER)}
        awaited = [server for server in servers if server.state in ("starting", "restarting")]
        for server in servers:
            plain = _PLAIN if server.name in told else ""
            if self._usable(server) and (text := "\n".join(self._about(server)) or plain):
                yield _SERVER + server.name, f"MCP server {server.name}: {text}"
            for uri, changes in server.watched.items():
                if changes and self._usable(server):
                    text = f"The resource {uri} of the MCP server {server.name} has changed (change {changes})."
                    yield f"mcp-resource:{server.name}:{uri}", f"{text} Read it again if you need it."
        for name in sorted(told - {server.name for server in servers if self._usable(server) or server in awaited}):
            yield _SERVER + name, f"MCP server {name}: It is not running, so its tools are gone."
        prefixes = tuple(full_name(server.name, "") for server in awaited)
        gone = [name for name in self._direct if name not in self._run.spec.tools and not name.startswith(prefixes)]
        if gone:
            yield _GONE, f"These tools are no longer available: {', '.join(gone)}"
        elif _GONE in reminded:
            yield _GONE, "All the tools in your list are available again."

    def _usable(self, server: Server) -> Tools:
        return [tool for tool in self._tools if tool.server is server]

    def _about(self, server: Server) -> Iterator[str]:
        prefix, tools, direct = full_name(server.name, ""), self._usable(server), self._direct
        share = _budget(self._window, self._settings) // 4
        if extra := [tool for tool in tools if direct.get(tool.name) != tool.schema]:
            names = ", ".join(tool.signature for tool in extra)
            if estimate(names) > share:
                names = shorten(", ".join(tool.name for tool in extra), share, " … (find_tools searches them all) … ")
            yield f"{count(len(extra), 'more tool')}, for use_tool: {names}"
        if tools and server.lists.instructions.strip():
            yield f"The server's own notes on its use:\n{shorten(printable(server.lists.instructions).strip(), share)}"
        large = (self._window or 0) >= self._run.context.config.settings.context.large_window
        if tools and large and (lines := index(server)) and (most := self._settings.indexed_resources):
            more = [f"and {len(lines) - most} more"] if len(lines) > most else []
            yield "\n".join([f"Resources, for {prefix}read_resource:", *lines[:most], *more])

    def _set(self, direct: list[ToolSchema]) -> None:
        prompt = self._prompt
        tools = (*(schema for schema in prompt.tools if not schema.name.startswith(MCP_PREFIX)), *direct)
        if tools != prompt.tools:
            self._run.context.emit(replace(prompt, tools=tools))

    def _culprits(self, said: str) -> set[str]:
        """The tools that a refusal is about. It may give a name, a place in the list, a schema's key, or nothing."""
        direct, words = self._direct, set(re.findall(r"[\w$-]+", said))
        if named := {name for name in direct if wire_name(name) in words}:
            return named
        if not _ABOUT_TOOLS.search(said):
            return set()
        if places := _POSITION.findall(said):
            return {schema.name for schema in self._prompt.tools[int(places[-1]) :][:1]} & direct.keys()
        quoted = set(re.findall(r"[\w$-]+", " ".join(re.findall(r"""['"`]([^'"`\s]+)['"`]""", said))))
        texts = {name: encode(portable(schema).parameters).decode() for name, schema in direct.items()}
        for clues in (quoted - _COMMON_KEYS, words - _COMMON_KEYS):
            hits = {name: sum(f'"{clue}":' in text for clue in clues) for name, text in texts.items()}
            if best := max(hits.values()):
                return {name for name, number in hits.items() if number == best}
        return set(direct)
