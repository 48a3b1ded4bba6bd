"""The gauge in full: categories open into items, which can be read, pinned and dropped."""

from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static

from jace.agent_core.commands.command import Outcome
from jace.agent_core.errors import JaceError
from jace.agent_core.events import ContextMeasured
from jace.agent_core.events.display import Display, Page, Row
from jace.agent_core.features.compression.commands.context_edits import EDITS, make
from jace.agent_core.features.compression.report import category, find, in_use, measured, overview, thresholds
from jace.app.tui.app import JaceApp
from jace.app.tui.browser import Browser
from jace.widgets.gauge.bar import swatch
from jace.widgets.gauge.gauge import Gauge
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
    ARROWS = "↑↓ move · → in · ← out"
    FOLLOWS = (ContextMeasured,)

    def __init__(self, session: JaceApp, start: str) -> None:
        self._in_use, self._gauge = Static(), Gauge()
        self._proposed: tuple[str, str] | None = None
        """The verb and the item that wait for a yes."""
        super().__init__(session, ["", start] if start else [""], self._in_use, self._gauge)

    async def load(self, arguments: str) -> Page:
        now = measured(self.agent)
        self._in_use.update(Content(in_use(now) if now.window else f"{in_use(now)} {thresholds(now)}"))
        self._gauge.show(now)
        self.table.opens_at_once = not arguments
        return category(self.agent, arguments) if arguments else overview(self.agent)

    def draw_sign(self, sign: str) -> Content:
        return swatch(sign)

    def offers(self) -> dict[str, str]:
        if not (self.trail[-1] and self.row):
            return super().offers()
        if not self.row.opens.isdigit():
            return {"enter": "Read"}
        return {"enter": "Read", "p": "Unpin" if self._is_pinned(self.row) else "Pin", "d": "Drop"}

    async def describe(self) -> None:
        if not (self._proposed and self.row and self.row.opens == self._proposed[1]):
            self._proposed = None
            await super().describe()

    async def action_open(self) -> None:
        if not (self.trail[-1] and self.row):
            await super().action_open()
            return
        try:
            item = find(self.agent, self.row.opens)
        except JaceError as error:
            self.say(str(error))
        else:
            text = Display(verb=f"Item {item.id}:", subject=item.label, body=item.text)
            self.app.push_screen(Pager(text, self.session.palette))

    async def action_up(self) -> None:
        await self.turn_to([""])

    async def action_propose(self, verb: str) -> None:
        if not (self.trail[-1] and self.row):
            return
        verb = "unpin" if verb == "pin" and self._is_pinned(self.row) else verb
        await self.action_decline()
        try:
            edit = EDITS[verb](self.agent, find(self.agent, self.row.opens))
        except JaceError as error:
            self.say(str(error))
        else:
            self._proposed = verb, self.row.opens
            self.say(f"{edit.title}\n{edit.cost}")
            await self.offer({"y": f"{verb.capitalize()} it", "n": "Leave it"})

    async def action_agree(self) -> None:
        if proposed := self._proposed:
            await self.action_decline()
            try:
                make(self.agent, *proposed)
            except JaceError as error:
                self.say(str(error))
            else:
                await self.reload()

    async def action_decline(self) -> None:
        self._proposed = None
        await self.describe()

    async def action_back(self) -> None:
        await (self.action_decline() if self._proposed else super().action_back())

    def _is_pinned(self, row: Row) -> bool:
        return row.opens.isdigit() and int(row.opens) in self.agent.history.record.pinned


async def show(app: JaceApp, outcome: Outcome) -> None:
    await app.push_screen_wait(ContextBrowser(app, outcome.data or ""))
