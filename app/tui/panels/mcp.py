"""The MCP servers, live: each opens to its tools, resources, prompts and log."""

from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content

from jace.agent_core.errors import JaceError
from jace.agent_core.events import PromptSet
from jace.agent_core.events.client import Result
from jace.agent_core.events.display import Page
from jace.agent_core.events.features import ServersChanged
from jace.agent_core.text.language import local, marked, tr
from jace.app.tui.app import JaceApp
from jace.app.tui.panels.browser import Browser

_SIGNS = {
    "ready": ("✓", "$success"),
    "starting": ("◐", "$primary"),
    "restarting": ("↻", "$warning"),
    "failed": ("✗", "$error"),
    "disabled": ("·", "$text-muted"),
}


class ServerBrowser(Browser):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("l", "view('logs')"),
        Binding("s", "view('resources')"),
        Binding("p", "view('prompts')"),
        Binding("r", "act('restart')"),
        Binding("d", "act('disable')"),
        Binding("e", "act('enable')"),
        Binding("i", "insert"),
    ]
    ARROWS = marked("↑↓ move")
    FOLLOWS = (ServersChanged, PromptSet)

    async def load(self, arguments: str) -> Page:
        return await self.session.query("mcp_page", Page, arguments=arguments)

    def draw_sign(self, sign: str) -> Content:
        return Content.styled(*_SIGNS.get(sign, (" ", "")))

    def offers(self) -> dict[str, str]:
        if self.row is None:
            return {}
        if self.trail[1:]:
            return {"i": tr("Insert")} if self.trail[-1].startswith(("resources", "prompts")) else {}
        switch = {"e": tr("Enable")} if self.row.sign == "disabled" else {"r": tr("Restart"), "d": tr("Disable")}
        return {"enter": tr("Tools"), "l": tr("Log"), "s": tr("Resources"), "p": tr("Prompts")} | switch

    async def action_view(self, view: str) -> None:
        if self.row and not self.trail[1:]:
            await self.turn_to([*self.trail, f"{view} {self.row.cells[0]}"])

    async def action_act(self, verb: str) -> None:
        if self.row and verb[0] in self.offers():
            try:
                if note := await self.session.query("mcp_act", str, verb=verb, name=self.row.cells[0]):
                    self.notify(note, markup=False)
            except (JaceError, OSError) as error:
                self.say(local(error))

    def action_insert(self) -> None:
        if self.row and "i" in self.offers():
            text = self.row.cells[0]
            self.action_close(text.split()[0] if text.startswith("/") else text)


async def show_mcp(app: JaceApp, result: Result) -> None:
    if text := await app.push_screen_wait(ServerBrowser(app, [""])):
        app.prompt.insert(f"{text} ")
