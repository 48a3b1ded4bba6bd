"""All entries as one long sheet, and the window onto it. Only the part in view is ever drawn."""

import logging
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from itertools import accumulate, islice
from typing import NamedTuple, TypeVar

from jace.agent_core.text.language import tr
from jace.widgets.render.lines import Line, as_trim, ink, text_of, wrap_text
from jace.widgets.render.source_map import SourceMap
from jace.widgets.transcript.entry import Drawing, DrawStyle, Entry

E = TypeVar("E", bound=Entry)

_CACHED_LINES = 4000
_CACHED_AT_LEAST = 8
"""Entries, however long, so that one huge answer is not drawn again for every frame."""

_log = logging.getLogger(__name__)


class Sheet:
    """The entries and their heights. An index names an entry until the sheet is reset. A hidden entry has no height."""

    def __init__(self, draw_style: DrawStyle) -> None:
        self.draw_style = draw_style
        self.entries: list[Entry] = []
        self.heights: list[int] = []
        """Exact for the entries that were drawn, and estimated for the rest."""
        self.all_open = False
        self.changes = 0
        """Rises whenever an entry is added or changed."""
        self.generation = 0
        """Rises whenever the sheet is reset."""
        self._cache: OrderedDict[int, Drawing] = OrderedDict()
        self._cached_lines = 0
        self._stale: set[int] = set()

    def add(self, entry: E) -> E:
        entry.index = len(self.entries)
        if self.all_open and entry.foldable:
            entry.chosen = True
        self.entries.append(entry)
        self.heights.append(0)
        self.touch(entry)
        return entry

    def touch(self, *entries: Entry) -> None:
        """Note that these entries changed."""
        self.changes += 1
        for entry in entries:
            index = entry.index
            self.redraw(entry)
            if entry.hidden:
                self.heights[index] = 0
            elif index not in self._cache or not self.heights[index]:
                self.heights[index] = entry.estimate(self.draw_style.width) + entry.spaced

    def redraw(self, entry: Entry) -> None:
        if entry.index in self._cache:
            self._stale.add(entry.index)

    def reset(self, entries: Iterable[Entry] = ()) -> None:
        self.entries, self.heights = [], []
        self.changes += 1
        self.generation += 1
        self.set_draw_style(self.draw_style)
        for entry in entries:
            self.add(entry)

    def set_draw_style(self, draw_style: DrawStyle) -> None:
        """Change the style. The old heights stay as estimates, so a resize need not draw every entry."""
        self.draw_style = draw_style
        self._cache.clear()
        self._stale.clear()
        self._cached_lines = 0

    def toggle_all(self) -> None:
        """Open everything, now and from now on; or let each entry decide again."""
        self.all_open = not self.all_open
        foldable = [entry for entry in self.entries if entry.foldable]
        for entry in foldable:
            entry.chosen, entry.peek = self.all_open or None, None
        self.touch(*foldable)

    def neighbour(self, index: int, step: int) -> int | None:
        """The nearest entry that shows, after (1) or before (-1) this index."""
        for at in range(index + step, len(self.heights) if step > 0 else -1, step):
            if self.heights[at]:
                return at
        return None

    def span(self, index: int) -> range:
        """The entry's line numbers. They start at -1 if a blank line comes before it."""
        before = self.neighbour(index, -1)
        gap = before is not None and _set_apart(self.entries[before], self.entries[index])
        lines = range(-gap, len(self.drawing(index).lines))
        self.heights[index] = len(lines)
        return lines

    def drawing(self, index: int) -> Drawing:
        drawing = self._cache.get(index)
        if drawing is None or index in self._stale:
            self._stale.discard(index)
            self._cached_lines -= len(drawing.lines) if drawing else 0
            self._cache[index] = drawing = self._draw(self.entries[index], drawing)
            self._cached_lines += len(drawing.lines)
        self._cache.move_to_end(index)
        return drawing

    def source_map(self, index: int) -> SourceMap:
        drawing = self.drawing(index)
        return SourceMap(drawing.lines, self.entries[index].source(), drawing.anchors)

    def shrink(self, in_view: int) -> None:
        """Forget the drawings that were used longest ago, beyond the `in_view` newest."""
        while self._cached_lines > _CACHED_LINES and len(self._cache) > in_view + _CACHED_AT_LEAST:
            index, drawing = self._cache.popitem(last=False)
            self._stale.discard(index)
            self._cached_lines -= len(drawing.lines)

    def _draw(self, entry: Entry, previous: Drawing | None) -> Drawing:
        try:
            drawing = entry.draw(self.draw_style, previous)
        except Exception as error:
            # The entry is in the log, so a crash here would come back with every resume.
            _log.exception("Could not draw a transcript entry")
            message = tr("✗ This entry could not be shown: {error}. The session log still has it.", error=error)
            return Drawing(
                [
                    as_trim(line)
                    for line in wrap_text(message, self.draw_style.width, ink(self.draw_style.palette.error))
                ]
            )
        drawing.lines = drawing.lines or [[]]
        return drawing


def _set_apart(above: Entry, below: Entry) -> bool:
    return above.spaced or (below.spaced and (above.open or not above.introduces))


class Place(NamedTuple):
    entry: int
    line: int
    """In the entry's drawing; -1 is the blank line before it."""


class Window:
    """The part of a sheet in view. Its top is a line of an entry, so nothing that changes above it moves it."""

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

    def set_draw_style(self, draw_style: DrawStyle) -> None:
        index, line = self._top
        if self.following or line <= 0 or draw_style.width == self._sheet.draw_style.width:
            self._sheet.set_draw_style(draw_style)
            return
        if self._letters is None:
            self._letters = sum(map(_letters, self._sheet.drawing(index).lines[:line]))
        self._sheet.set_draw_style(draw_style)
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
