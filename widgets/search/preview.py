"""A hit's lines, in their syntax colours and with the matching words marked."""

import re
from collections.abc import Sequence

from rich.segment import Segment, Segments
from rich.style import Style
from textual.widget import Widget

from jace.agent_core.events.search import Hit
from jace.themes.palette import Palette
from jace.widgets.render.code import highlight, language_of
from jace.widgets.render.lines import Line, clean, clip, ink, paint, text_of

_LONGEST_LINE = 500


class HitPreview(Widget):
    def __init__(self, palette: Palette) -> None:
        super().__init__()
        self._palette = palette
        self._lines: list[Line] = []
        self._best = 0
        self._top: int | None = None
        """`None` until it is scrolled, when it shows the best match."""

    def show(self, hit: Hit | None, words: Sequence[str]) -> None:
        self._lines = self._drawn(hit, words) if hit else []
        self._best, self._top = hit.best_line(words) if hit else 0, None
        self.refresh()

    def move(self, lines: int) -> None:
        self._top = self._first_shown() + lines
        self.refresh()

    def on_mouse_scroll_down(self) -> None:
        self.move(3)

    def on_mouse_scroll_up(self) -> None:
        self.move(-3)

    def render(self) -> Segments:
        shown = self._lines[self._first_shown() :][: self.size.height]
        return Segments([part for line in shown for part in (*clip(line, self.size.width), Segment.line())])

    def _first_shown(self) -> int:
        top = self._best - self.size.height // 2 if self._top is None else self._top
        return max(0, min(top, len(self._lines) - self.size.height))

    def _drawn(self, hit: Hit, words: Sequence[str]) -> list[Line]:
        mark = ink(self._palette.accent, bold=True) + Style(underline=True)
        spelt = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
        matching = re.compile(rf"(?<![A-Za-z0-9_])(?:{spelt})(?![A-Za-z0-9_])|(?=[^\x00-\x7f])(?:{spelt})")
        code = "\n".join(line[:_LONGEST_LINE] for line in clean(hit.text).split("\n"))
        drawn = []
        for number, line in enumerate(highlight(code, language_of(hit.path), self._palette), hit.start_line):
            for match in matching.finditer(text_of(line)) if words else ():
                line = paint(line, *match.span(), mark)
            drawn.append([Segment(f"{number:>{len(str(hit.end_line)) + 2}}  ", ink(self._palette.muted)), *line])
        return drawn
