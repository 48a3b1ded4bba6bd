"""Keeps the configured servers running, and offers their tools to the agent."""

import asyncio
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from jace.agent_core.context.history import History
from jace.agent_core.engine.feature import Feature
from jace.agent_core.engine.run import Run
from jace.agent_core.engine.runner import Runner
from jace.agent_core.events import Event, Notice, TurnStarted, UserMessage
from jace.agent_core.events.features import ServersChanged
from jace.agent_core.events.messages import Image
from jace.agent_core.features.mcp.settings import McpSettings
from jace.agent_core.llm.failures import ModelError
from jace.agent_core.text import may_mention
from jace.agent_core.text.language import tr
from jace.agent_core.tools.base import RunContext

if TYPE_CHECKING:
    from jace.agent_core.features.mcp.entry import Entry
    from jace.agent_core.features.mcp.offer import ToolOffer
    from jace.agent_core.features.mcp.server import Server
    from jace.agent_core.features.mcp.tools import McpTool

_POLL_SECONDS = 0.02
_REFRESH_SECONDS = 2


class McpServers(Feature):
    routine = (TurnStarted,)

    def __init__(self, runner: Runner) -> None:
        self.notes: list[Callable[[], str]] = []
        """Lines for `/mcp` from features that run a server of their own."""
        self.servers: dict[str, Server] = {}
        self.prompt_images: list[Image] = []
        """The images of a server's prompt, whose text is about to be sent as a message."""
        self._runner = runner
        self._tools: dict[str, list[McpTool[Any]]] = {}
        self._leaving: list[Server] = []
        self._switched_off: set[str] = set()
        self._refused: dict[tuple[str, str], set[str]] = {}
        """By model, the tools that its provider would not take."""
        self._told: set[str] = set()
        self._warnings: list[str] = []
        self._running = self._used = False
        self._mode = "react"

    def add(self, entry: "Entry") -> None:
        """Start a server, in place of any of that name."""
        self._enter(entry).start()

    @property
    def offered(self) -> "dict[str, Server]":
        """A copy of the offered servers, for a caller that waits while some come and go."""
        return dict(self.servers)

    def tools_of(self, server: "Server") -> "list[McpTool[Any]]":
        return self._tools.get(server.name, [])

    async def wait_for_servers(self, servers: "Iterable[Server]") -> None:
        """Wait for servers that have only just been started, and for lists that are being fetched again."""
        for server in list(servers):
            deadline = server.began + server.settings.first_wait
            while server.state == "starting" and time.monotonic() < deadline:
                await asyncio.sleep(_POLL_SECONDS)
            if server.connection and server.connection.refreshing:
                await asyncio.wait([server.connection.refreshing], timeout=_REFRESH_SECONDS)

    # As a feature

    def counts(self) -> dict[str, int]:
        return {"servers": sum(server.state != "disabled" for server in self.servers.values())}

    def apply(self, event: Event) -> None:
        if isinstance(event, TurnStarted):
            self._mode = event.mode

    async def start(self, context: RunContext) -> None:
        self._running = True
        self.reconfigured()

    def reconfigured(self) -> None:
        """Bring the servers in line with the files and the settings. Those that are unchanged run on."""
        config = self._runner.config
        if not self._running:
            return
        for file in config.mcp_files:
            self._warn_once(file.problem)
        if not (self.servers or any(file.servers for file in config.mcp_files)):
            return
        from jace.agent_core.features.mcp.entry import configured

        entries = configured(config)
        off = {name for name, entry in entries.items() if entry.disabled or name in config.table(McpSettings).disabled}
        for name, server in list(self.servers.items()):
            if not server.entry.source:
                entries.pop(name, None)
            elif server.entry != entries.get(name):
                self._dismiss(name)
        for name, entry in entries.items():
            if name not in self.servers or (name in off) != (name in self._switched_off):
                server = self.servers.get(name) or self._enter(entry)
                (server.halt if name in off else server.start)()
            else:
                self._register(self.servers[name])
        self._switched_off = off

    async def stop(self) -> None:
        self._running = False
        await asyncio.gather(*(server.stop() for server in (*self.servers.values(), *self._leaving)))

    async def before_message(self, message: UserMessage, history: History, context: RunContext) -> UserMessage:
        servers = self.offered
        # The other modes hand out tools before their first request. ReAct waits later, with the message on show.
        await self.wait_for_servers(
            one for name, one in servers.items() if self._mode != "react" or f"{name}:" in message.text
        )
        if may_mention(message.text) and ":" in message.text:
            from jace.agent_core.features.mcp.tools import attach_resources

            message, warnings = await attach_resources(message, servers, context)
            self._warnings += warnings
        images, self.prompt_images = self.prompt_images, []
        return replace(message, images=(*message.images, *images))

    async def before_request(self, run: Run) -> None:
        while self._warnings:
            run.context.emit(Notice(level="warning", text=self._warnings.pop(0)))
        if not self._used:
            return
        await self.wait_for_servers(self.servers.values())
        for name, server in self.servers.items():
            if server.state == "starting":
                self._warn_once(tr("The MCP server {name} is still starting. It joins when it is ready.", name=name))
        offer = self._offer(run)
        offer.fit()
        offer.announce(self.servers.values())

    async def on_model_error(self, run: Run, error: ModelError) -> bool:
        offer = self._offer(run)
        if dropped := offer.drop(error):
            self._refused[run.spec.model.endpoint.identity] |= dropped
            offer.announce(self.servers.values())
        return bool(dropped)

    def _offer(self, run: Run) -> "ToolOffer":
        from jace.agent_core.features.mcp.offer import ToolOffer

        return ToolOffer(run, self._refused.setdefault(run.spec.model.endpoint.identity, set()))

    def _warn_once(self, text: str) -> None:
        if text and text not in self._told:
            self._told.add(text)
            self._runner.bus.publish(Notice(level="warning", text=text))

    def _enter(self, entry: "Entry") -> "Server":
        from jace.agent_core.features.mcp.server import Server

        self._dismiss(entry.name)
        self._used = True
        self._runner.secrets.add_keys(entry.secrets)
        server = self.servers[entry.name] = Server(entry, self._runner, self._changed, offered=True)
        return server

    def _dismiss(self, name: str) -> None:
        if server := self.servers.get(name):
            server.halt()
            self._leaving.append(self.servers.pop(name))
            self._publish()

    def _changed(self, server: "Server") -> None:
        if self.servers.get(server.name) is server:
            self._register(server)
            self._publish()

    def _register(self, server: "Server") -> None:
        registry = self._runner.tools
        for tool in self._tools.pop(server.name, ()):
            registry.remove(tool.name)
        if server.lists.tools or server.lists.has_resources:
            from jace.agent_core.features.mcp.tools import tools_of

            self._tools[server.name] = list(tools_of(server))
        for tool in self.tools_of(server):
            while tool.name in registry:  # `a.b` and `a_b` come to the same name
                tool.name += "_"
            registry.add(tool)
        if tools := [tool for own in self._tools.values() for tool in own]:
            from jace.agent_core.features.mcp.offer import within_budget

            direct = set(within_budget(tools, self._runner.context().window, server.settings))
            for tool in tools:
                tool.on_demand = tool not in direct

    def _publish(self) -> None:
        if self._running:
            self._runner.bus.publish(ServersChanged(states={name: one.state for name, one in self.servers.items()}))
