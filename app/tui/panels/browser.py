"""A card in which the pages of a report are browsed: Enter goes in, Esc comes back, and it follows a running turn."""

from contextlib import aclosing
from typing import ClassVar

from textual import work
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup
from textual.content import Content
from textual.widget import Widget

from jace.agent_core.errors import JaceError
from jace.agent_core.events import Event
from jace.agent_core.events.display import Page, Row
from jace.agent_core.text import one_line, printable
from jace.agent_core.text.language import local, tr
from jace.app.tui.app import JaceApp
from jace.widgets.figures import Figures
from jace.widgets.key_button import KeyButton
from jace.widgets.overlay import Overlay
from jace.widgets.prose import Prose

_REFRESH_SECONDS = 0.3


class Browser(Overlay):
    DEFAULT_CSS = """
    Browser > .card { max-width: 100; height: 100%; max-height: 30; }
    Browser .remark { height: auto; min-height: 2; max-height: 5; color: $text-muted; }
    Browser .remark.-loud { color: $foreground; border-left: outer $warning; padding-left: 1; }
    """
    AUTO_FOCUS = "Figures"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open"),
        Binding("escape,backspace", "back"),
        Binding("q", "close"),
    ]
    ARROWS: ClassVar[str]
    FOLLOWS: ClassVar[tuple[type[Event], ...]]
    """The events after which the page is fetched again."""

    def __init__(self, app: JaceApp, trail: list[str], *head: Widget) -> None:
        self.session = app.session
        self.trail = trail
        """The arguments of each page on the way here, this one's last."""
        self.page = Page("", (), [])
        self.table = Figures()
        self._cursors: dict[str, int] = {}
        self._remark = Prose(classes="remark")
        self._buttons = HorizontalGroup(classes="buttons")
        self._offered: dict[str, str] = {}
        super().__init__("", "", *head, self.table, self._remark, self._buttons)
        self._card.border_subtitle = Content(tr(self.ARROWS))

    async def load(self, arguments: str) -> Page:
        """Fetch the page, and bring what stands above the table up to date."""
        raise NotImplementedError

    def draw_sign(self, sign: str) -> Content:
        raise NotImplementedError

    def offers(self) -> dict[str, str]:
        """What can be done to the selected row, by key."""
        return {"enter": tr("Open")} if self.row and self.row.opens else {}

    @property
    def row(self) -> Row | None:
        return self.page.rows[self.table.cursor] if self.page.rows else None

    async def on_mount(self) -> None:
        await self.turn_to(self.trail)
        self._follow()

    async def turn_to(self, trail: list[str]) -> None:
        if self.page.rows:
            self._cursors[self.trail[-1]] = self.table.cursor
        try:
            self.page, self.trail = await self.load(trail[-1]), trail
        except JaceError as error:
            self.say(local(error))
            return
        rows = self.page.rows
        at = self._cursors.get(trail[-1], len(rows) if self.page.newest_last else 0)
        self.table.show(self.page.columns, [row.cells for row in rows], [self.draw_sign(row.sign) for row in rows], at)
        self._card.border_title = Content(one_line(self.page.title))

    def say(self, text: str, loud: bool = True) -> None:
        self._remark.update(Content(printable(text)))
        self._remark.set_class(loud, "-loud")

    async def offer(self, buttons: dict[str, str]) -> None:
        if buttons != self._offered:
            self._offered = buttons
            await self._buttons.remove_children()
            await self._buttons.mount_all(KeyButton(key, label) for key, label in buttons.items())

    async def describe(self) -> None:
        self.say("\n".join(filter(None, (self.row.note if self.row else "", self.page.text))), loud=False)
        await self.offer(self.offers() | {"esc": tr("Back") if self.trail[1:] else tr("Close")})

    async def on_figures_moved(self) -> None:
        await self.describe()

    async def on_figures_opened(self) -> None:
        await self.action_open()

    async def action_open(self) -> None:
        if self.row and self.row.opens:
            await self.turn_to([*self.trail, self.row.opens])

    async def on_key_button_pressed(self, message: KeyButton.Pressed) -> None:
        await self.run_action(self.active_bindings[message.key.replace("esc", "escape")].binding.action)

    async def action_back(self) -> None:
        if self.trail[1:]:
            await self.turn_to(self.trail[:-1])
        else:
            self.action_close()

    async def reload(self) -> None:
        await self.turn_to(self.trail)

    @work
    async def _follow(self) -> None:
        async with aclosing(self.session.events(None, pace=_REFRESH_SECONDS)) as batches:
            async for batch in batches:
                if any(isinstance(event, self.FOLLOWS) for event in batch.events):
                    self.call_later(self.reload)
