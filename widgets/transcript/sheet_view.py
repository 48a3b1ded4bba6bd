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
from jace.widgets.textual_fixes import after, set_virtual_size
from jace.widgets.transcript.entry import SPINNER_SECONDS, DrawStyle, Entry
from jace.widgets.transcript.sheet import Place, Sheet, Window

FRAME_SECONDS = 1 / 20
_RUSH_ROWS, _RUSH_SECONDS = 3, 1 / 8
"""Text that adds this many rows in one frame is too fast to read, and is drawn less often."""
_NARROWEST = 12


class SheetView(ScrollView):
    """One widget for any number of entries. It runs a timer only while something in view moves."""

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
        self.sheet = Sheet(DrawStyle(78, palette))
        self.window = Window(self.sheet)
        self.places: list[Place] = []
        self._strips: list[Strip] = []
        self._known: dict[tuple[Segment, ...], Strip] = {}
        self._moving_scrollbar = False
        self._frame_due = False
        self._spin_due = False
        self._next_frame = 0.0

    def set_palette(self, palette: Palette) -> None:
        self.window.set_draw_style(replace(self.sheet.draw_style, palette=palette))
        self._known = {}
        self.draw()

    def row(self, place: Place) -> Line:
        """What a place shows, after its margin of one cell."""
        # The mouse may ask between two frames, when the entry has already shrunk.
        lines = self.sheet.drawing(place.entry).lines
        return lines[place.line] if 0 <= place.line < len(lines) else []

    def rows(self) -> list[Line]:
        return [[Segment(" "), *self.row(place)] for place in self.places]

    def rewrapped(self) -> None:
        """Called when the entries were wrapped anew, so that old line numbers no longer hold."""

    def draw_soon(self) -> None:
        if self._frame_due or not self.is_attached:
            return
        self._frame_due = True
        if (wait := self._next_frame - time.monotonic()) > 0:
            after(self, wait, self._frame)
        else:
            self.call_later(self._frame)

    def draw(self) -> None:
        """Work out what is in view, and repaint the rows that changed."""
        width, height = self.scrollable_content_region.size
        if width <= 0 or height <= 0:
            return
        began, last = time.monotonic(), self.places[-1:]
        if (text_width := max(_NARROWEST, width - 2)) != self.sheet.draw_style.width:
            self.window.set_draw_style(replace(self.sheet.draw_style, width=text_width))
            self.rewrapped()
        self.window.height = height
        self.places = self.window.places()
        rushing = bool(last) and self.window.following and last[0] not in self.places[-_RUSH_ROWS:]
        self._next_frame = began + (_RUSH_SECONDS if rushing else FRAME_SECONDS)
        self._paint([*map(tuple, self.rows()), *[()] * (height - len(self.places))])
        self._move_scrollbar()
        self.sheet.shrink(len({place.entry for place in self.places}))
        if not self._spin_due and self._animated():
            self._spin_due = True
            after(self, SPINNER_SECONDS, self._spin)

    def render_line(self, y: int) -> Strip:
        width = self.size.width
        return self._strips[y].adjust_cell_length(width) if y < len(self._strips) else self._strip((), width)

    def render_lines(self, crop: Region) -> list[Strip]:
        # Textual would style every row anew when the text scrolls by one. A strip that is kept remembers that work.
        width = self.size.width
        if any(self.styles.gutter) or crop.bottom > len(self._strips) or self._strips[0].cell_length != width:
            return super().render_lines(crop)
        strips = self._strips[crop.y : crop.bottom]
        background = self.background_colors[1]
        for line_filter in self.get_line_filters():
            strips = [strip.apply_filter(line_filter, background) for strip in strips]
        return [strip.crop(crop.x, crop.right) for strip in strips]

    def scroll_to(self, x: float | None = None, y: float | None = None, **options: Any) -> None:
        # An animation would aim at a row number, and those shift as estimated heights become exact.
        super().scroll_to(x, y, **{**options, "animate": False})

    def action_scroll_home(self) -> None:
        self.window.jump(0)
        self.draw()

    def action_scroll_end(self) -> None:
        self.window.following = True
        self.draw()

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

    def _paint(self, rows: list[tuple[Segment, ...]]) -> None:
        before, width = self._strips, self.size.width
        known = self._known if before and before[0].cell_length == width else {}
        self._strips = [known.get(row) or known.setdefault(row, self._strip(row, width)) for row in rows]
        self._known = dict(zip(rows, self._strips, strict=True))
        if changed := [y for y, strip in enumerate(self._strips) if y >= len(before) or strip is not before[y]]:
            self.refresh(Region(0, changed[0], width, changed[-1] - changed[0] + 1))

    def _strip(self, row: tuple[Segment, ...], width: int) -> Strip:
        palette = self.sheet.draw_style.palette
        base = ink(palette.text, palette.background)
        return Strip(Segment.apply_style(row, base)).adjust_cell_length(width, base).simplify()

    def _frame(self) -> None:
        self._frame_due = False
        self.draw()

    def _spin(self) -> None:
        self._spin_due = False
        for entry in self._animated():
            self.sheet.redraw(entry)
        self.draw_soon()

    def _animated(self) -> list[Entry]:
        """The entries in view that will look different in a moment, even if nothing happens."""
        in_view = (self.sheet.entries[index] for index in {place.entry for place in self.places})
        return [entry for entry in in_view if entry.running or self.sheet.drawing(entry.index).draft]

    def _move_scrollbar(self) -> None:
        row = self.window.row()
        size = Size(0, sum(self.sheet.heights))
        # While text streams in, the thumb stays at the bottom and shrinks too slowly to be worth each frame.
        slight = abs(size.height - self.virtual_size.height) < size.height // 10
        if slight and self.window.following and 0 < self.max_scroll_y == self.scroll_y:
            return
        self._moving_scrollbar = True
        if size != self.virtual_size:
            set_virtual_size(self, size)
        self.scroll_target_y = self.scroll_y = row
        self._moving_scrollbar = False
