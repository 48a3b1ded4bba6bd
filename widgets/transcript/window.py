"""The reader's place in the sheet."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, islice
from typing import NamedTuple

from jace.widgets.render.lines import Line, text_of
from jace.widgets.transcript.entry import DrawStyle
from jace.widgets.transcript.sheet import Sheet


class Place(NamedTuple):
    entry: int
    line: int
    """In the entry's drawing; -1 is the blank line before it."""


class Window:
    """The top of the view is a line of an entry, not a row number, so nothing that changes above it moves it."""

    def __init__(self, sheet: Sheet) -> None:
        self.height = 1
        self.following = True
        self._sheet = sheet
        self._top = Place(0, 0)
        # Letters before the top line, which find the same words again after wrapping anew.
        self._letters: int | None = None

    def places(self) -> list[Place]:
        """What is in view, from the top. A window that reaches the end follows it."""
        sheet = self._sheet
        if not self.following:
            places = list(islice(self._walk(self._top, 1), self.height + 1))
            self.following = len(places) <= self.height
        if self.following:
            self._letters = None
            places = list(islice(self._walk(Place(len(sheet.entries), 0), -1), self.height))[::-1]
        self._top = places[0] if places else Place(0, 0)
        return places[: self.height]

    def row(self) -> int:
        """How far down the sheet the top is, by the heights known so far."""
        if not self._sheet.entries or not self._sheet.heights[self._top.entry]:
            return 0
        return sum(self._sheet.heights[: self._top.entry]) + self._top.line - self._sheet.span(self._top.entry).start

    def scroll(self, rows: int) -> None:
        if passed := list(islice(self._walk(self._top, 1 if rows > 0 else -1), abs(rows) + 1)):
            self._move(passed[-1])

    def jump(self, row: int) -> None:
        starts = list(accumulate(self._sheet.heights, initial=0))
        index = bisect_right(starts, row) - 1
        if index < len(self._sheet.entries):
            self._move(Place(index, self._sheet.span(index).start + row - starts[index]))

    def reveal(self, index: int) -> None:
        """Scroll as little as shows the entry, or its start if it is too tall."""
        first = Place(index, 0)
        last = Place(index, self._sheet.span(index)[-1])
        lowest_top = list(islice(self._walk(last, -1), self.height))[-1]
        self._move(min(first, max(self._top, lowest_top)))

    def centre(self, place: Place) -> None:
        self._move(place)
        self.scroll(-(self.height // 2))

    def set_pen(self, pen: DrawStyle) -> None:
        index, line = self._top
        if self.following or line <= 0 or pen.width == self._sheet.pen.width:
            self._sheet.set_pen(pen)
            return
        if self._letters is None:
            self._letters = sum(map(_letters, self._sheet.drawing(index).lines[:line]))
        self._sheet.set_pen(pen)
        ends = list(accumulate(map(_letters, self._sheet.drawing(index).lines)))
        self._top = Place(index, bisect_right(ends, self._letters))

    def _move(self, top: Place) -> None:
        self._top, self._letters, self.following = top, None, False

    def _walk(self, start: Place, step: int) -> Iterator[Place]:
        """Every place from `start` on, or from the nearest one that still exists."""
        sheet = self._sheet
        index: int | None = start.entry
        if start.entry < len(sheet.entries) and sheet.heights[start.entry]:
            span = sheet.span(start.entry)
            line = max(span.start, min(start.line, span[-1]))
            yield from (Place(start.entry, at) for at in range(line, span.stop if step > 0 else span.start - 1, step))
        while index is not None and (index := sheet.neighbour(index, step)) is not None:
            yield from (Place(index, at) for at in sheet.span(index)[::step])


def _letters(line: Line) -> int:
    return sum(map(str.isalnum, text_of(line)))
