"""The search bar, which looks through the source of entries and so finds what is folded away too."""

import asyncio
import re
import time
from itertools import islice
from typing import ClassVar, NamedTuple

from textual import events, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widgets import Input, Static

from jace.widgets.close_once import CloseOnceScreen
from jace.widgets.transcript.entry import Entry
from jace.widgets.transcript.reader import Reader

_MOST_HITS = 9999
_BREATH_SECONDS = 0.008


class Hit(NamedTuple):
    entry: Entry
    start: int
    end: int


class SearchBar(CloseOnceScreen):
    DEFAULT_CSS = """
    SearchBar, SearchBar:ansi {
        background: transparent;
        & > Horizontal { dock: bottom; height: 1; padding: 0 1; background: $surface; }
        & Input, & Input:focus { width: 1fr; background: $surface; background-tint: transparent; }
        & Static { width: auto; color: $text-muted; }
        & #label { color: $accent; text-style: bold; }
    }
    """
    AUTO_FOCUS = "Input"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter,ctrl+f", "next", "Next match", id="transcript.search_next", priority=True),
        Binding("up", "move(-1)", "Match above", id="transcript.search_up"),
        Binding("down", "move(1)", "Match below", id="transcript.search_down"),
        Binding("escape", "close", "Close the search", id="transcript.search_close"),
    ]

    def __init__(self, reader: Reader) -> None:
        super().__init__()
        self._reader = reader
        self._hits: list[Hit] = []
        self._current = 0
        self._input = Input(compact=True, select_on_focus=False)
        self._input.cursor_blink = False
        self._status = Static("esc close", markup=False)

    def compose(self) -> ComposeResult:
        yield Horizontal(Static("Find ", id="label"), self._input, self._status)

    def on_unmount(self) -> None:
        self._reader.sought = self._reader.selection = None
        self._reader.draw_soon()

    def on_key(self, event: events.Key) -> None:
        # What was typed before the box had the focus.
        if event.is_printable and event.character:
            self._input.insert_text_at_cursor(event.character)

    def on_mouse_scroll_up(self) -> None:
        self._reader.scroll_relative(y=-2)

    def on_mouse_scroll_down(self) -> None:
        self._reader.scroll_relative(y=2)

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        self._find(event.value.strip())

    def action_next(self) -> None:
        self.action_move(self._reader.search_step)

    def action_move(self, step: int) -> None:
        if self._hits:
            self._current = (self._current + step * self._reader.search_step) % len(self._hits)
            self._reader.expose(*self._hits[self._current])
            self._count()

    @work(exclusive=True)
    async def _find(self, text: str) -> None:
        reader = self._reader
        self._hits, self._current = [], 0
        reader.sought = re.compile(re.escape(text), re.IGNORECASE if text.islower() else 0) if text else None
        reader.select(None)
        self._status.update("searching…" if text else "esc close")
        if reader.sought:
            await self._gather(reader.sought)
            self._count()

    async def _gather(self, pattern: re.Pattern[str]) -> None:
        step = self._reader.search_step
        breathed = time.monotonic()
        for entry in self._reader.sheet.entries[::step]:
            if entry.searched and not entry.withdrawn:
                hits = [Hit(entry, *match.span()) for match in pattern.finditer(entry.source())]
                first = not self._hits
                self._hits += islice(hits[::step], _MOST_HITS - len(self._hits))
                if first and hits:
                    self._reader.expose(*self._hits[0])
            if len(self._hits) == _MOST_HITS:
                return
            if time.monotonic() - breathed > _BREATH_SECONDS:
                await asyncio.sleep(0.001)
                breathed = time.monotonic()

    def _count(self) -> None:
        total = f"{len(self._hits):,}{'+' if len(self._hits) == _MOST_HITS else ''}"
        found = f"{self._current + 1:,} of {total} · ↑↓ move" if self._hits else "no matches"
        self._status.update(f" {found} · esc close")
