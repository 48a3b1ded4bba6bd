"""One file's diff, with a cursor that moves hunk by hunk."""

import re
from bisect import bisect_right

from msgspec.structs import replace
from rich.segment import Segment
from textual import events
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from jace.agent_core.events.display import Display
from jace.themes.palette import Palette
from jace.widgets.render.display import display_lines
from jace.widgets.render.lines import Line, ink, wrap_text

_BUTTON = " revert "


class Hunks(ScrollView, can_focus=False):
    DEFAULT_CSS = "Hunks { overflow-x: hidden; overflow-y: scroll; background: $background; }"

    class Revert(Message):
        """The button of the hunk under the cursor was clicked."""

    def __init__(self, palette: Palette) -> None:
        super().__init__()
        self.cursor = 0
        self._palette = palette
        self._shown = Display(verb="")
        self._lines: list[Line] = []
        self._starts: list[int] = []
        """The line of each hunk's heading."""

    @property
    def count(self) -> int:
        return len(self._starts)

    def show(self, shown: Display, cursor: int = 0) -> None:
        self._shown = shown
        self._lay_out()
        self.select(cursor)

    def select(self, cursor: int) -> None:
        self.cursor = max(0, min(cursor, self.count - 1))
        start, end = [*self._starts, len(self._lines), 0][self.cursor : self.cursor + 2]
        if not self.scroll_y <= start < end <= self.scroll_y + self.size.height:
            self.scroll_to(y=start if self.count else 0, animate=False)
        self.refresh()

    def page(self, direction: int) -> None:
        self.scroll_relative(y=direction * max(1, self.size.height - 2), animate=False, immediate=True)

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        """The cursor follows, so that the hunk which a key reverts is always in view."""
        super().watch_scroll_y(old_value, new_value)
        first, last = (bisect_right(self._starts, y) - 1 for y in (new_value, new_value + self.size.height - 1))
        self.cursor = max(0, first, min(self.cursor, last))

    def on_resize(self) -> None:
        self.show(self._shown, self.cursor)

    def on_click(self, event: events.Click) -> None:
        y = event.y + self.scroll_offset.y
        if self.count and y < len(self._lines):
            self.cursor = bisect_right(self._starts, y) - 1
            self.refresh()
            # A double click would revert the next hunk too, which has moved under the pointer.
            if y in self._starts and event.x >= self._width - len(_BUTTON) and event.chain == 1:
                self.post_message(self.Revert())

    def render_line(self, y: int) -> Strip:
        y += self.scroll_offset.y
        if y >= len(self._lines):
            return Strip.blank(self._width, self.rich_style)
        chosen = bisect_right(self._starts, y) - 1 == self.cursor
        line = self._heading(self._starts.index(y), chosen) if y in self._starts else self._lines[y]
        bar = Segment("▌" if chosen else " ", ink(self._palette.accent))
        return Strip([bar, *line]).adjust_cell_length(self._width, self.rich_style).apply_style(self.rich_style)

    @property
    def _width(self) -> int:
        return max(24, self.size.width - 1)

    def _heading(self, hunk: int, chosen: bool) -> Line:
        palette = self._palette
        title = f" Hunk {hunk + 1} of {self.count} ".ljust(self._width - len(_BUTTON) - 2, "─")
        colour = palette.accent if chosen else palette.muted
        return [Segment(f"{title} ", ink(colour, bold=chosen)), Segment(_BUTTON, ink(colour, palette.surface))]

    def _lay_out(self) -> None:
        self._lines, self._starts = [], []
        for hunk in filter(None, re.split(r"(?m)^(?=@@ )", self._shown.body)):
            self._starts.append(len(self._lines))
            self._lines += [[], *display_lines(replace(self._shown, body=hunk), self._width - 1, self._palette)]
        if not self._lines:
            self._lines = wrap_text(" No lines to show.", self._width - 1, ink(self._palette.muted))
        self.virtual_size = Size(self._width, len(self._lines))
