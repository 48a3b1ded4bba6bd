"""The transcript widget: keys, clicks and frames."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from rich.segment import Segment
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.timer import Timer

from jace.agent_core.display import Display, Report
from jace.agent_core.events import MAIN, Event, UserMessage
from jace.agent_core.text import one_line
from jace.themes.palette import Palette
from jace.widgets.render.lines import Line, fill, ink, width_of
from jace.widgets.transcript.entry import SPINNER_SECONDS, Entry, Pen
from jace.widgets.transcript.notes import Reported
from jace.widgets.transcript.sheet import Sheet
from jace.widgets.transcript.story import Story
from jace.widgets.transcript.window import Place, Window

_FRAME_SECONDS = 1 / 25
_NARROWEST = 12
_MARKER = " ↓ new output "


class Transcript(ScrollView, can_focus=True):
    """One widget for the whole conversation, as quick with 10,000 entries as with ten."""

    DEFAULT_CSS = """
    Transcript {
        height: 1fr;
        overflow-x: hidden;
        scrollbar-gutter: stable;
        scrollbar-size-vertical: 1;
        background: $background;
    }
    """
    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1)", "Previous block", show=False),
        Binding("down", "move(1)", "Next block", show=False),
        Binding("enter,space", "fold", "Open or fold"),
        Binding("o", "read", "Read in full"),
    ]

    class OpenPager(Message):
        """The user wants all of an entry. `text` is raw outside text."""

        def __init__(self, title: str, text: str, display: Display) -> None:
            super().__init__()
            self.title = title
            self.text = text
            self.display = display

    def __init__(self, palette: Palette, read_blob: Callable[[str], str], *, id: str | None = None, **later: Any) -> None:
        super().__init__(id=id)
        self._sheet = Sheet(Pen(78, palette, read_blob))
        self._story = Story(self._sheet)
        self._window = Window(self._sheet)
        self._places: list[Place] = []
        self._rows: list[Line] = []
        self._cursor: int | None = None
        self._unseen = False
        self._moving_scrollbar = False
        self._frame_due = False
        self._drawn_at = 0.0
        self._spinner: Timer | None = None

    def apply(self, events: Sequence[Event]) -> None:
        """Take in events. Drawing waits for the next frame."""
        changes, generation = self._sheet.changes, self._sheet.generation
        for event in events:
            if event.agent_id == MAIN:
                self._story.apply(event)
                # Whoever sends a message wants to see it and its answer.
                self._window.following |= isinstance(event, UserMessage)
        if self._sheet.generation != generation:
            self._window.following, self._cursor, self._places = True, None, []
        elif self._sheet.changes == changes:
            return
        self._unseen = True
        self._request_frame()

    def show(self, report: Report) -> None:
        """Add text that is not part of the session, such as a welcome."""
        self._story.add(Reported(report))
        self._window.following = True
        self._request_frame()

    def set_palette(self, palette: Palette) -> None:
        self._window.set_pen(replace(self._sheet.pen, palette=palette))
        self._draw()
        self.refresh()

    def toggle_all(self) -> None:
        """Open every block; the next call folds them again."""
        self._sheet.toggle_all()
        self._draw()

    @property
    def is_empty(self) -> bool:
        return not self._sheet.entries

    def browse(self) -> None:
        self.focus()

    def open_search(self) -> None:
        self.browse()

    def copy_selection(self) -> bool:
        return False

    def entry_at(self, y: int) -> tuple[Entry, int] | None:
        """The entry on a row of the widget, and which of its lines that is. `Entry.source` gives its text."""
        if 0 <= y < len(self._places) and (place := self._places[y]).line >= 0:
            return self._sheet.entries[place.entry], place.line
        return None

    def render_line(self, y: int) -> Strip:
        palette = self._sheet.pen.palette
        base = ink(palette.text, palette.background)
        strip = Strip(Segment.apply_style(self._rows[y] if y < len(self._rows) else [], base))
        return strip.adjust_cell_length(self.size.width, base)

    def scroll_to(self, x: float | None = None, y: float | None = None, **options: Any) -> None:
        # An animation would aim at a row number, and those shift as estimated heights become exact.
        super().scroll_to(x, y, **{**options, "animate": False})

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        self.vertical_scrollbar.position = new_value
        if self._moving_scrollbar:
            return
        rows = round(new_value) - round(old_value)
        if new_value >= self.max_scroll_y:
            self._window.following = True
        elif new_value > 0 and abs(rows) <= 2 * self._window.height:
            self._window.scroll(rows)
        else:
            self._window.jump(round(new_value))
        # Textual is still in the middle of its own scroll, and would undo a correction made now.
        self.call_next(self._draw)

    def on_resize(self) -> None:
        self._draw()

    def watch_has_focus(self, _has_focus: bool) -> None:
        super().watch_has_focus(_has_focus)
        self._draw()

    def focus_on_click(self) -> bool:
        # A click opens a block and leaves the keyboard with the prompt.
        return False

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) is None:
            return
        if self._unseen and offset.y == self._window.height - 1:
            self.action_scroll_end()
        elif found := self.entry_at(offset.y):
            entry, line = found
            self._cursor = entry.index
            if line == self._sheet.drawing(entry.index).more:
                self.action_read()
            elif line == 0:
                self.action_fold()

    def action_scroll_end(self) -> None:
        self._window.following, self._cursor = True, None
        self._draw()

    def action_move(self, step: int) -> None:
        if self._cursor is None or not self._places:
            return
        edge = self._places[0 if step < 0 else -1]
        span = self._sheet.span(edge.entry)
        if edge.entry == self._cursor and (edge.line > 0 if step < 0 else edge.line < span[-1]):
            # The rest of a tall block comes before the next block.
            self._window.scroll(step * max(1, self._window.height // 4))
        elif (index := self._sheet.neighbour(self._cursor, step)) is not None:
            self._cursor = index
            if len(self._sheet.span(index)) <= self._window.height:
                self._window.reveal(index)
            elif not any(place.entry == index and place.line >= 0 for place in self._places):
                self._window.scroll(step * max(2, self._window.height // 4))
        self._draw()

    def action_fold(self) -> None:
        if self._cursor is not None and (entry := self._sheet.entries[self._cursor]).foldable:
            self._sheet.touch(*entry.toggle())
            if not entry.hidden:
                self._window.reveal(entry.index)
            self._draw()

    def action_read(self) -> None:
        if self._cursor is not None:
            entry = self._sheet.entries[self._cursor]
            display = entry.display()
            title = one_line(f"{display.verb} {display.subject}")
            self.post_message(self.OpenPager(title, entry.source(self._sheet.pen.read_blob), display))

    def _request_frame(self) -> None:
        if self._frame_due or not self.is_attached:
            return
        self._frame_due = True
        wait = self._drawn_at + _FRAME_SECONDS - time.monotonic()
        if wait > 0:
            self.set_timer(wait, self._frame)
        else:
            self.call_later(self._frame)

    def _frame(self) -> None:
        self._frame_due = False
        self._draw()

    def _spin(self) -> None:
        self._spinner = None
        for entry in self._running_in_view():
            self._sheet.redraw(entry)
        self._request_frame()

    def _running_in_view(self) -> list[Entry]:
        entries = (self._sheet.entries[index] for index in {place.entry for place in self._places})
        return [entry for entry in entries if entry.running]

    def _draw(self) -> None:
        """Work out what is in view, and repaint the rows that changed."""
        width, height = self.scrollable_content_region.size
        if width <= 0 or height <= 0:
            return
        self._drawn_at = time.monotonic()
        sheet, window = self._sheet, self._window
        if (text_width := max(_NARROWEST, width - 2)) != sheet.pen.width:
            window.set_pen(replace(sheet.pen, width=text_width))
        window.height = height
        self._places = window.places()
        self._unseen &= not window.following
        in_view = sorted({place.entry for place in self._places if place.line >= 0})
        if self.has_focus and self._cursor not in in_view:
            foldable = [index for index in in_view if sheet.entries[index].foldable]
            self._cursor = (foldable or in_view)[-1] if in_view else None
        rows = [self._row(place) for place in self._places]
        rows += [[]] * (height - len(rows))
        if self._unseen:
            rows[-1] = self._with_marker(rows[-1], width)
        before, self._rows = self._rows, rows
        changed = [y for y, row in enumerate(rows) if y >= len(before) or row != before[y]]
        if changed:
            self.refresh(*(Region(0, y, width, 1) for y in changed))
        self._move_scrollbar()
        sheet.trim(len(in_view))
        if self._spinner is None and self._running_in_view():
            self._spinner = self.set_timer(SPINNER_SECONDS, self._spin)

    def _row(self, place: Place) -> Line:
        if place.line < 0:
            return []
        pen = self._sheet.pen
        line = self._sheet.drawing(place.entry).lines[place.line]
        if not self.has_focus or place.entry != self._cursor:
            return [Segment(" "), *line]
        if place.line == 0 and self._sheet.entries[place.entry].foldable:
            line = fill(line, pen.width, pen.palette.selection)
        return [Segment("▎", ink(pen.palette.accent)), *line]

    def _with_marker(self, line: Line, width: int) -> Line:
        palette = self._sheet.pen.palette
        marker = Segment(_MARKER, ink(palette.background, palette.accent, bold=True))
        return [*Segment.adjust_line_length(line, max(0, width - 1 - width_of([marker]))), marker]

    def _move_scrollbar(self) -> None:
        row = self._window.row()
        size = Size(0, sum(self._sheet.heights))
        self._moving_scrollbar = True
        if size != self.virtual_size:
            # Assigning `virtual_size` would lay out the whole screen for every line that streams in.
            self.set_reactive(ScrollView.virtual_size, size)
            self._scroll_update(size)
        self.scroll_target_y = self.scroll_y = row
        self._moving_scrollbar = False
