"""Runs the browser that the session has chosen, and offers its tools to the agent."""

import asyncio
import time
from typing import TYPE_CHECKING, Any

from jace.agent_core.engine.feature import Feature
from jace.agent_core.engine.run import Run
from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import JaceError
from jace.agent_core.events import Event, Notice, Reminder
from jace.agent_core.events.features import BrowserChosen
from jace.agent_core.features.browser.settings import BrowserSettings
from jace.agent_core.features.mcp.feature import McpServers
from jace.agent_core.features.mcp.settings import McpSettings
from jace.agent_core.text import tokens
from jace.agent_core.text.language import plural, tr
from jace.agent_core.tools.base import RunContext
from jace.agent_core.tools.calls import Call

if TYPE_CHECKING:
    from jace.agent_core.features.browser.tools import BrowserTool, Tabs
    from jace.agent_core.features.mcp.server import Server

_NAME = "browser"
_ABOUT = {
    "isolated": "A browser is on, with an empty profile.",
    "shared": "The user's own browser is connected. Work in tabs that you open, and close no other.",
}


class Browser(Feature):
    routine = ()

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self.tabs: Tabs | None = None
        self.problem = ""
        """Why the chosen browser did not start with the session."""
        self._choices: list[BrowserChosen] = []
        self._tools: dict[str, BrowserTool] = {}
        self._starting: asyncio.Task[None] | None = None
        self._awaited_until = 0.0
        self._switching = asyncio.Lock()

    @property
    def chosen(self) -> BrowserChosen:
        return self._choices[-1] if self._choices else self._default()

    @property
    def before_sharing(self) -> BrowserChosen:
        choices = (BrowserChosen(mode="off"), self._default(), *self._choices)
        return BrowserChosen(mode=next(one.mode for one in reversed(choices) if one.mode != "shared"))

    def _mcp_note(self) -> str:
        if not self._tools:
            return ""
        size = tokens(sum(tool.tokens for tool in self._tools.values()))
        tools = tr("{tools} of {size} tokens", tools=plural("{n} tool", "{n} tools", len(self._tools)), size=size)
        return tr("The browser's server has {tools}, on demand. /browser controls it.", tools=tools)

    async def switch(self, choice: BrowserChosen) -> None:
        """Change browsers. Raises `JaceError`, and leaves the present one as it is, if the other cannot start."""
        if self._starting:
            self._starting.cancel()
        await self._use(choice)
        self._runner.bus.publish(choice)

    async def settled(self, seconds: float | None = None) -> None:
        if self._starting:
            await asyncio.wait([self._starting], timeout=seconds)

    # As a feature

    def apply(self, event: Event) -> None:
        if isinstance(event, BrowserChosen):
            self._choices.append(event)

    async def start(self, context: RunContext) -> None:
        self._runner.feature(McpServers).notes.append(self._mcp_note)
        if self.chosen.mode != "off":
            self._awaited_until = time.monotonic() + context.config.table(McpSettings).first_wait
            self._starting = asyncio.create_task(self._resume())

    async def stop(self) -> None:
        if self._starting:
            self._starting.cancel()
        await self._use(BrowserChosen(mode="off"))

    async def before_request(self, run: Run) -> None:
        if (left := self._awaited_until - time.monotonic()) > 0:
            await self.settled(left)
        told = run.history.reminded.get(_NAME)
        text = told and "The browser is off, and its tools are gone."
        if self.tabs and (tools := [tool for name, tool in self._tools.items() if name in run.spec.tools]):
            about = _ABOUT["shared" if self.tabs.shared else "isolated"]
            text = f"{about} Its tools, for use_tool: {', '.join(tool.signature for tool in tools)}"
        if text and text != told:
            run.context.emit(Reminder(topic=_NAME, text=text))

    async def before_tool(self, call: Call, context: RunContext) -> dict[str, Any] | None:
        """Have the call judged afresh, since an earlier call of the same reply may have moved the tab."""
        tool = self._tools.get(call.tool.name)
        if tool is None or not tool.changes_page(call.values):
            return None
        await tool.tabs.refresh()
        tool.tabs.judged[call.id] = tool.page_url(call.values)
        return call.values

    def _default(self) -> BrowserChosen:
        settings = self._runner.config.table(BrowserSettings)
        return BrowserChosen(mode=settings.mode, port=settings.port if settings.mode == "shared" else 0)

    async def _resume(self) -> None:
        try:
            await self._use(self.chosen)
        except JaceError as error:
            self.problem = error.local
            self._runner.bus.publish(
                Notice(level="warning", text=tr("The browser did not start. {error}", error=error))
            )

    async def _use(self, choice: BrowserChosen) -> None:
        async with self._switching:
            tabs = None if choice.mode == "off" else await self._open(choice.port)
            old, self.tabs, self.problem = self.tabs, tabs, ""
            self._offer()
            if old:
                await old.server.stop()

    async def _open(self, port: int) -> "Tabs":
        from jace.agent_core.features.browser.server import check_port, entry_for
        from jace.agent_core.features.browser.tools import Tabs
        from jace.agent_core.features.mcp.server import Server

        config = self._runner.config
        if port:
            await check_port(port)
        taken = any(_NAME in file.servers for file in config.mcp_files)
        entry = entry_for(f"jace-{_NAME}" if taken else _NAME, config, port)
        tabs = Tabs(Server(entry, self._runner, self._changed, offered=False), shared=bool(port))
        tabs.server.start()
        try:
            await tabs.refresh()  # Chrome itself starts only at the first call.
        except BaseException:
            await tabs.server.stop()
            raise
        return tabs

    def _changed(self, server: "Server") -> None:
        if self.tabs and self.tabs.server is server:
            self._offer()

    def _offer(self) -> None:
        for name in self._tools:
            self._runner.tools.remove(name)
        self._tools = {}
        if self.tabs:
            from jace.agent_core.features.browser.tools import BrowserTool

            for listed in self.tabs.server.lists.tools:
                tool = BrowserTool(self.tabs, listed)
                self._tools[tool.name] = tool
                self._runner.tools.add(tool)
