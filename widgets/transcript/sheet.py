"""All entries as one long sheet, of which only the part in view is ever drawn."""

import logging
from collections import OrderedDict
from collections.abc import Iterable
from typing import TypeVar

from jace.widgets.render.lines import as_trim, ink, wrap_text
from jace.widgets.render.source_map import SourceMap
from jace.widgets.transcript.entry import Drawing, DrawStyle, Entry

E = TypeVar("E", bound=Entry)

_CACHED_LINES = 4000
_CACHED_AT_LEAST = 8
"""Entries, however long, so that one huge answer is not drawn again for every frame."""

_log = logging.getLogger(__name__)


class Sheet:
    """An index names an entry until the sheet is reset. A hidden entry has no height."""

    def __init__(self, pen: DrawStyle) -> None:
        self.pen = pen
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
                self.heights[index] = entry.estimate(self.pen.width) + entry.spaced

    def redraw(self, entry: Entry) -> None:
        if entry.index in self._cache:
            self._stale.add(entry.index)

    def reset(self, entries: Iterable[Entry] = ()) -> None:
        self.entries, self.heights = [], []
        self.changes += 1
        self.generation += 1
        self.set_pen(self.pen)
        for entry in entries:
            self.add(entry)

    def set_pen(self, pen: DrawStyle) -> None:
        """The old heights stay as estimates, so a resize costs the same however many entries there are."""
        self.pen = pen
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
            drawing = entry.draw(self.pen, previous)
        except Exception as error:
            # The entry is in the log, so a crash here would come back with every resume.
            _log.exception("Could not draw a transcript entry")
            message = f"✗ This entry could not be shown: {error}. The session log still has it."
            return Drawing([as_trim(line) for line in wrap_text(message, self.pen.width, ink(self.pen.palette.error))])
        drawing.lines = drawing.lines or [[]]
        return drawing


def _set_apart(above: Entry, below: Entry) -> bool:
    return above.spaced or (below.spaced and (above.open or not above.introduces))
