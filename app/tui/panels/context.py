"""The gauge in full: categories open into items, which can be read, pinned and dropped."""

from types import NoneType
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static

from jace.agent_core.errors import JaceError
from jace.agent_core.events import ContextMeasured
from jace.agent_core.events.client import Result
from jace.agent_core.events.display import Display, Page
from jace.agent_core.events.panels import ContextPage
from jace.agent_core.text.language import local, marked, tr, tr_as
from jace.app.tui.app import JaceApp
from jace.app.tui.panels.browser import Browser
from jace.widgets.gauge import Gauge, swatch
from jace.widgets.pager import Pager


class ContextBrowser(Browser):
    DEFAULT_CSS = "ContextBrowser Gauge { margin: 1 0; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("p", "propose('pin')"),
        Binding("d,delete", "propose('drop')"),
        Binding("y", "agree"),
        Binding("n", "decline"),
        Binding("right", "open"),
        Binding("left", "up"),
    ]
    ARROWS = marked("↑↓ move · → in · ← out")
    FOLLOWS = (ContextMeasured,)

    def __init__(self, app: JaceApp, start: str) -> None:
        self._in_use, self._gauge = Static(), Gauge()
        self._palette = app.palette
        self._pinned: tuple[str, ...] = ()
        self._proposed: tuple[str, str] | None = None
        """The verb and the item that wait for a yes."""
        super().__init__(app, ["", start] if start else [""], self._in_use, self._gauge)

    async def load(self, arguments: str) -> Page:
        shown = await self.session.query("context_page", ContextPage, arguments=arguments)
        self._in_use.update(Content(shown.summary))
        self._gauge.show(shown.measured)
        self._pinned = shown.pinned
        self.table.opens_at_once = not arguments
        return shown.page

    def draw_sign(self, sign: str) -> Content:
        return swatch(sign)

    def offers(self) -> dict[str, str]:
        if not (self.trail[-1] and self.row):
            return super().offers()
        if not self.row.opens.isdigit():
            return {"enter": tr_as("button", "Read")}
        return {
            "enter": tr_as("button", "Read"),
            "p": tr("Unpin") if self.row.opens in self._pinned else tr("Pin"),
            "d": tr("Drop"),
        }

    async def describe(self) -> None:
        if not (self._proposed and self.row and self.row.opens == self._proposed[1]):
            self._proposed = None
            await super().describe()

    async def action_open(self) -> None:
        if not (self.trail[-1] and self.row):
            await super().action_open()
            return
        try:
            text = await self.session.query("context_item", Display, item_id=self.row.opens)
        except JaceError as error:
            self.say(local(error))
        else:
            self.app.push_screen(Pager(text, self._palette))

    async def action_up(self) -> None:
        await self.turn_to([""])

    async def action_propose(self, verb: str) -> None:
        if not (self.trail[-1] and self.row):
            return
        item_id = self.row.opens
        verb = "unpin" if verb == "pin" and item_id in self._pinned else verb
        await self.action_decline()
        try:
            cost = await self.session.query("context_edit_cost", str, verb=verb, item_id=item_id)
        except JaceError as error:
            self.say(local(error))
        else:
            self._proposed = verb, item_id
            self.say(cost)
            agree = {"pin": tr("Pin it"), "unpin": tr("Unpin it"), "drop": tr("Drop it")}[verb]
            await self.offer({"y": agree, "n": tr("Leave it")})

    async def action_agree(self) -> None:
        if self._proposed:
            verb, item_id = self._proposed
            await self.action_decline()
            try:
                await self.session.query("context_edit", NoneType, verb=verb, item_id=item_id)
            except JaceError as error:
                self.say(local(error))
            else:
                await self.reload()

    async def action_decline(self) -> None:
        self._proposed = None
        await self.describe()

    async def action_back(self) -> None:
        await (self.action_decline() if self._proposed else super().action_back())


async def show_context(app: JaceApp, result: Result) -> None:
    await app.push_screen_wait(ContextBrowser(app, result.data_as(str)))
