"""Draws the part of a sheet that is in view, and scrolls it."""

import time
from dataclasses import replace
from typing import Any

from rich.segment import Segment
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from jace.themes.palette import Palette
from jace.widgets.render.lines import Line, ink
from jace.widgets.transcript.entry import SPINNER_SECONDS, Entry, Pen
from jace.widgets.transcript.sheet import Sheet
from jace.widgets.transcript.window import Place, Window

_FRAME_SECONDS = 1 / 25
_NARROWEST = 12


class SheetView(ScrollView):
    """One widget however many entries there are. It runs a timer only while something in view moves."""

    DEFAULT_CSS = """
    SheetView {
        height: 1fr;
        overflow-x: hidden;
        scrollbar-gutter: stable;
        scrollbar-size-vertical: 1;
        background: $background;
    }
    """
    ALLOW_SELECT = False

    def __init__(self, palette: Palette, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.sheet = Sheet(Pen(78, palette))
        self.window = Window(self.sheet)
        self.places: list[Place] = []
        self._rows: list[Line] = []
        self._moving_scrollbar = False
        self._frame_due = False
        self._spin_due = False
        self._drawn_at = 0.0

    def set_palette(self, palette: Palette) -> None:
        self.window.set_pen(replace(self.sheet.pen, palette=palette))
        self.draw()
        self.refresh()

    def row(self, place: Place) -> Line:
        """What a place shows, after its margin of one cell."""
        return self.sheet.drawing(place.entry).lines[place.line] if place.line >= 0 else []

    def rows(self) -> list[Line]:
        return [[Segment(" "), *self.row(place)] for place in self.places]

    def rewrapped(self) -> None:
        """Told that line numbers no longer mean what they did."""

    def draw_soon(self) -> None:
        if self._frame_due or not self.is_attached:
            return
        self._frame_due = True
        if (wait := self._drawn_at + _FRAME_SECONDS - time.monotonic()) > 0:
            self.set_timer(wait, self._frame)
        else:
            self.call_later(self._frame)

    def draw(self) -> None:
        """Work out what is in view, and repaint the rows that changed."""
        width, height = self.scrollable_content_region.size
        if width <= 0 or height <= 0:
            return
        self._drawn_at = time.monotonic()
        if (text_width := max(_NARROWEST, width - 2)) != self.sheet.pen.width:
            self.window.set_pen(replace(self.sheet.pen, width=text_width))
            self.rewrapped()
        self.window.height = height
        self.places = self.window.places()
        rows = self.rows()
        before, self._rows = self._rows, rows + [[]] * (height - len(rows))
        if changed := [y for y, row in enumerate(self._rows) if y >= len(before) or row != before[y]]:
            self.refresh(Region(0, changed[0], width, changed[-1] - changed[0] + 1))
        self._move_scrollbar()
        in_view = self._in_view()
        self.sheet.shrink(len(in_view))
        if not self._spin_due and any(entry.running for entry in in_view):
            self._spin_due = True
            self.set_timer(SPINNER_SECONDS, self._spin)

    def render_line(self, y: int) -> Strip:
        palette = self.sheet.pen.palette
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
            self.window.following = True
        elif new_value > 0 and abs(rows) <= 2 * self.window.height:
            self.window.scroll(rows)
        else:
            self.window.jump(round(new_value))
        # Textual is still in the middle of its own scroll, and would undo a correction made now.
        self.call_next(self.draw)

    def on_resize(self) -> None:
        self.draw()

    def _frame(self) -> None:
        self._frame_due = False
        self.draw()

    def _spin(self) -> None:
        self._spin_due = False
        for entry in self._in_view():
            if entry.running:
                self.sheet.redraw(entry)
        self.draw_soon()

    def _in_view(self) -> list[Entry]:
        return [self.sheet.entries[index] for index in {place.entry for place in self.places}]

    def _move_scrollbar(self) -> None:
        row = self.window.row()
        size = Size(0, sum(self.sheet.heights))
        self._moving_scrollbar = True
        if size != self.virtual_size:
            # Assigning `virtual_size` would lay out the whole screen for every line that streams in.
            self.set_reactive(ScrollView.virtual_size, size)  # type: ignore[arg-type]
            self._scroll_update(size)
        self.scroll_target_y = self.scroll_y = row
        self._moving_scrollbar = False
