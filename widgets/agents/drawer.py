"""Screens that follow the agents' progress: their base class, and the drawer with a tab for each transcript."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from typing import ClassVar

from textual import events, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, HorizontalGroup, Vertical
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from jace.agent_core.events import MAIN, Event
from jace.agent_core.events.progress import Member
from jace.agent_core.text import one_line
from jace.agent_core.text.language import marked, tr, tr_as
from jace.widgets.agents.strip import AgentStrip
from jace.widgets.key_button import KeyButton
from jace.widgets.overlay import CloseOnceScreen
from jace.widgets.plan.rows import MUTED, sign
from jace.widgets.textual_fixes import bindings_for
from jace.widgets.transcript.view import Transcript

_KEY_NAMES = {"esc": "escape", "←": "left", "→": "right", "/": "slash"}


class LiveScreen(CloseOnceScreen):
    """A screen that follows the agents. A subclass composes `waiting` and its buttons, and implements `follow`."""

    DEFAULT_CSS = """
    LiveScreen {
        .waiting { display: none; height: 1; padding: 0 1; color: $warning; text-style: bold; text-wrap: nowrap; }
        .buttons { padding: 0 1; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "close")]

    def __init__(self, strip: AgentStrip) -> None:
        super().__init__()
        self.progress = strip.progress
        self.waiting = Static(classes="waiting")
        """The screen covers questions, so it says when there is one."""
        self._changed = strip.changed

    def on_mount(self) -> None:
        self._changed.subscribe(self, lambda _: self._follow())
        self._follow()

    def follow(self) -> None:
        raise NotImplementedError

    async def on_key_button_pressed(self, event: KeyButton.Pressed) -> None:
        await self.run_action(bindings_for(self, _KEY_NAMES.get(event.key, event.key))[0].action)

    def _follow(self) -> None:
        roster = self.progress.roster
        asker = next(iter(roster.askers.values()), None)
        self.waiting.display = asker is not None
        if asker:
            name = "Jace" if asker == MAIN else roster.name(asker)
            self.waiting.update(Content(tr("? {name} waits for your answer. Close this to give it.", name=name)))
        self.follow()


Replay = Callable[[], AsyncGenerator[Sequence[Event], None]]
"""The session's events from its first, and then as they come."""

_LONGEST_NAME = 24


class _Tabs(Widget):
    """The tabs that fit around the open one. A click on the count at either end opens the nearest hidden tab."""

    DEFAULT_CSS = "_Tabs { height: 1; margin: 0 1 1 1; text-wrap: nowrap; pointer: pointer; }"
    ALLOW_SELECT = False

    def __init__(self, opened: Callable[[int], object]) -> None:
        super().__init__()
        self.members: list[Member] = []
        self.at = 0
        self._opened = opened
        self._first = 0
        self._cells: list[int] = []

    def render(self) -> Content:
        tabs = [self._tab(at) for at in range(len(self.members))]
        room = self.size.width - len(f"‹{len(tabs)}  {len(tabs)}›")
        first = min(self._first, self.at)
        while first < self.at and sum(tab.cell_length for tab in tabs[first : self.at + 1]) > room:
            first += 1
        self._first, end = first, self.at + 1
        while end < len(tabs) and sum(tab.cell_length for tab in tabs[first : end + 1]) <= room:
            end += 1
        shown = {first - 1: Content.styled(f"‹{first} " if first else "", MUTED)}
        shown |= dict(enumerate(tabs[first:end], first))
        shown[end] = Content.styled(f" {len(tabs) - end}›" if end < len(tabs) else "", MUTED)
        self._cells = [at for at, tab in shown.items() for _ in range(tab.cell_length)]
        return Content.assemble(*shown.values())

    def on_click(self, event: events.Click) -> None:
        if event.x < len(self._cells):
            self._opened(self._cells[event.x])

    def _tab(self, at: int) -> Content:
        member = self.members[at]
        tab = Content.assemble(" ", sign(member.state), f" {one_line(member.name, _LONGEST_NAME)} ")
        return tab.stylize("bold $primary reverse") if at == self.at else tab


class Drawer(LiveScreen):
    """A screen of agents' transcripts. With `only`, a list of agents' ids, it has just their tabs."""

    DEFAULT_CSS = """
    Drawer {
        align: center bottom;
        background: $background 70%;
        &:ansi { background: transparent; }
        & > Vertical {
            height: 85%;
            min-height: 23;
            max-height: 100%;
            background: $background;
            border-top: solid $primary;
            border-title-color: $foreground;
            border-title-style: bold;
        }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right,tab", "step(1)", priority=True),
        Binding("left,shift+tab", "step(-1)", priority=True),
        Binding("o,ctrl+o", "open_all"),
        Binding("slash,ctrl+f", "search"),
        Binding("r", "read"),
    ]

    def __init__(
        self,
        strip: AgentStrip,
        transcript_of: Callable[[str], Transcript],
        replay: Replay,
        start: str,
        title: str = marked("Agents"),
        only: Sequence[str] | None = None,
    ) -> None:
        super().__init__(strip)
        self._transcript_of, self._replay, self._only = transcript_of, replay, only
        self._open = start
        self._tabs, self._page = _Tabs(self._turn_to), Container()
        self._transcript: Transcript | None = None
        keys = {
            "←": tr("Previous"),
            "→": tr("Next"),
            "o": tr("Open all"),
            "r": tr_as("button", "Read"),
            "/": tr("Search"),
            "esc": tr("Close"),
        }
        buttons = HorizontalGroup(*(KeyButton(*key) for key in keys.items()), classes="buttons")
        self._card = Vertical(self._tabs, self._page, self.waiting, buttons)
        self._card.border_title = Content(f" {one_line(tr(title))} ")

    def compose(self) -> ComposeResult:
        yield self._card

    def on_mount(self) -> None:
        self._read(self._open)

    def follow(self) -> None:
        everyone = self.progress.roster.members.values()
        members = self._tabs.members = [each for each in everyone if self._only is None or each.id in self._only]
        self._tabs.at = next((at for at, member in enumerate(members) if member.id == self._open), 0)
        self._tabs.refresh()

    def on_click(self, event: events.Click) -> None:
        if event.screen_y < self._card.region.y:
            self.action_close()

    def action_step(self, step: int) -> None:
        if self._tabs.members:
            self._turn_to((self._tabs.at + step) % len(self._tabs.members))

    def action_open_all(self) -> None:
        if self._transcript:
            self._transcript.toggle_all()

    def action_search(self) -> None:
        if self._transcript:
            self._transcript.open_search()

    def action_read(self) -> None:
        if self._transcript:
            self._transcript.action_read()

    def _turn_to(self, at: int) -> None:
        if (agent_id := self._tabs.members[at].id) != self._open:
            self._open = agent_id
            self.follow()
            self._read(agent_id)

    @work(exclusive=True)
    async def _read(self, agent_id: str) -> None:
        self._page.remove_children()
        transcript = self._transcript = self._transcript_of(agent_id)
        await asyncio.shield(self._page.mount(transcript))
        self.set_focus(transcript)
        async with aclosing(self._replay()) as batches:
            async for batch in batches:
                transcript.apply(batch)
