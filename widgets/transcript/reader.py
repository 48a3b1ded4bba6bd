"""A view of a sheet that can be searched, selected with the mouse, and copied from."""

import asyncio
import re
import time
from itertools import islice
from typing import ClassVar, NamedTuple

from rich.cells import cell_len
from rich.style import Style
from textual import events, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widgets import Input, Static

from jace.agent_core.text.language import tr
from jace.themes.palette import Palette
from jace.widgets.clipboard import copy
from jace.widgets.overlay import CloseOnceScreen
from jace.widgets.render.lines import Line, Trim, paint, text_of
from jace.widgets.transcript.entry import Entry
from jace.widgets.transcript.sheet import Place, Sheet
from jace.widgets.transcript.sheet_view import SheetView

FAR = 1 << 30
"""Past the end of any line or entry."""


class Position(NamedTuple):
    entry: int
    line: int
    column: int
    """In characters, not cells."""


class TextRange(NamedTuple):
    """A selected part of the sheet."""

    start: Position
    end: Position

    def columns(self, entry: int, line: int) -> tuple[int, int] | None:
        """The characters of a line that lie inside, if any do."""
        here = entry, line
        if not self.start[:2] <= here <= self.end[:2]:
            return None
        return self.start.column if here == self.start[:2] else 0, self.end.column if here == self.end[:2] else FAR

    def source(self, sheet: Sheet) -> str:
        text = ""
        for index in range(self.start.entry, self.end.entry + 1):
            if sheet.heights[index] and (part := self._source_of(index, sheet)):
                text += ("\n" * (1 - sheet.span(index).start) if text else "") + part
        return text

    def _source_of(self, index: int, sheet: Sheet) -> str:
        start = self.start[1:] if index == self.start.entry else (-1, 0)
        end = self.end[1:] if index == self.end.entry else (FAR, 0)
        if text := sheet.source_map(index).between(start, end):
            return text
        # Only decoration is selected, so that must be what the user is after.
        lines = enumerate(sheet.drawing(index).lines) if self.start.entry == self.end.entry else ()
        spans = ((line, self.columns(index, number)) for number, line in lines)
        return "\n".join(text_of(line)[slice(*span)].strip() for line, span in spans if span)


def column_at(line: Line, cell: int) -> int:
    """The character that covers a cell."""
    text = text_of(line)
    return next((column for column in range(len(text)) if cell_len(text[: column + 1]) > cell), len(text))


def word_at(line: Line, column: int) -> tuple[int, int]:
    """The columns around one up to the nearest spaces, which take in a whole path or address."""
    text = "".join(" " * len(part.text) if isinstance(part, Trim) else part.text for part in line)
    return text.rfind(" ", 0, column + 1) + 1, (text + " " * (column + 1)).index(" ", column)


_MOST_HITS = 9999
_BREATH_SECONDS = 0.008


class Hit(NamedTuple):
    entry: Entry
    start: int
    end: int


class SearchBar(CloseOnceScreen):
    """The search bar. It looks through the source of entries, and so also finds what is folded away."""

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

    def __init__(self, reader: "Reader") -> None:
        super().__init__()
        self._reader = reader
        self._hits: list[Hit] = []
        self._current = 0
        self._input = Input(compact=True, select_on_focus=False)
        self._input.cursor_blink = False
        self._status = Static(tr("esc close"), markup=False)

    def compose(self) -> ComposeResult:
        yield Horizontal(Static(tr("Find") + " ", id="label"), self._input, self._status)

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
        self._status.update(tr("searching…") if text else tr("esc close"))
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
        found = (
            tr("{number:,} of {total} · ↑↓ move", number=self._current + 1, total=total)
            if self._hits
            else tr("no matches")
        )
        self._status.update(" " + tr("{keys} · esc close", keys=found))


# No colours, so that every theme and NO_COLOR show them.
_SELECTED = Style(reverse=True)
_FOUND = Style(bold=True, underline=True)


class Reader(SheetView):
    search_step = 1
    """1 searches from the top, and -1 from the newest entry."""

    def __init__(self, palette: Palette, *, copy_on_select: bool, id: str | None = None) -> None:
        super().__init__(palette, id=id)
        self.copy_on_select = copy_on_select
        self.selection: TextRange | None = None
        self.sought: re.Pattern[str] | None = None
        self._pressed: Position | None = None
        self._peeked: Entry | None = None

    def open_search(self) -> None:
        from jace.widgets.transcript.reader import SearchBar

        if self.screen.is_active:
            self.app.push_screen(SearchBar(self))

    def copy_selection(self) -> bool:
        """Copy what is selected and clear the selection. Returns whether there was one."""
        text = self.selection.source(self.sheet) if self.selection else ""
        self.select(None)
        if text:
            self.copy(text)
        return bool(text)

    @work(group="copy", exclusive=True)
    async def copy(self, text: str) -> None:
        outcome = await copy(text, self.app.copy_to_clipboard)
        self.notify(outcome.message, severity="information" if outcome.sure else "warning", markup=False)

    def select(self, text_range: TextRange | None) -> None:
        self.selection = text_range
        self.draw()

    def expose(self, entry: Entry, start: int, end: int) -> None:
        """Open an entry at a part of its source, scroll there and select it. The one before folds again."""
        sheet = self.sheet
        for changed, peek in ((self._peeked, None), (entry, start)):
            if changed is not None:
                changed.peek = peek
                if self._holds(changed):
                    sheet.touch(changed)
        self._peeked = entry
        if self._holds(entry) and not entry.hidden:
            source_map = sheet.source_map(entry.index)
            first, last = source_map.point(start), source_map.point(end - 1)
            self.window.centre(Place(entry.index, first[0]))
            self.select(TextRange(Position(entry.index, *first), Position(entry.index, last[0], last[1] + 1)))

    def clicked(self, place: Place) -> None:
        """Called for a click that was not a drag."""

    def rewrapped(self) -> None:
        self.selection = self._pressed = None

    def row(self, place: Place) -> Line:
        line = super().row(place)
        if self.sought:
            for match in self.sought.finditer(text_of(line)):
                line = paint(line, *match.span(), _FOUND)
        if self.selection and (columns := self.selection.columns(*place)):
            line = paint(line, *columns, _SELECTED)
        return line

    def focus_on_click(self) -> bool:
        # The mouse leaves the keyboard with the prompt.
        return False

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if event.button == 1 and self.places:
            self.select(None)
            self._pressed = self._position(event)
            self.capture_mouse()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._pressed is None:
            return
        if not event.button:
            # The button came up somewhere that never told us, such as outside the terminal.
            self._pressed = None
            self.release_mouse()
            return
        y = event.y - self.gutter.top
        if self.selection and not 0 < y < self.window.height:
            self.window.scroll(-1 if y <= 0 else 1)
            self.draw()
        if (position := self._position(event)) != self._pressed or self.selection:
            start, end = sorted((self._pressed, position))
            self.select(TextRange(start, end._replace(column=end.column + 1)))

    def on_mouse_up(self, event: events.MouseUp) -> None:
        self.release_mouse()
        pressed, self._pressed = self._pressed, None
        if pressed is not None:
            if self.selection:
                self._selected()
            elif 0 <= (y := event.y - self.gutter.top) < len(self.places):
                self.clicked(self.places[y])

    def on_click(self, event: events.Click) -> None:
        if (
            event.chain == 2
            and self.places
            and (position := self._position(event)).line >= self._first_text_line(position)
        ):
            start, end = word_at(super().row(Place(*position[:2])), min(position.column, self.size.width))
            if start < end:
                self.select(TextRange(position._replace(column=start), position._replace(column=end)))
                self._selected()

    def _first_text_line(self, position: Position) -> int:
        """The first line in which a double click selects a word. On a block's head it opens and folds the block."""
        return int(self.sheet.entries[position.entry].foldable)

    def _selected(self) -> None:
        if self.copy_on_select and self.selection and (text := self.selection.source(self.sheet)):
            self.copy(text)

    def _position(self, event: events.MouseEvent) -> Position:
        y = event.y - self.gutter.top
        place = self.places[max(0, min(y, len(self.places) - 1))]
        return Position(
            *place, FAR if y >= len(self.places) else column_at(super().row(place), event.x - self.gutter.left - 1)
        )

    def _holds(self, entry: Entry) -> bool:
        return self.sheet.entries[entry.index : entry.index + 1] == [entry]
