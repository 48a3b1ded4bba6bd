"""A stretch of the sheet, and the source text behind it."""

from typing import NamedTuple

from rich.cells import cell_len

from jace.widgets.render.lines import Line, Trim, text_of
from jace.widgets.transcript.sheet import Sheet

FAR = 1 << 30
"""Past the end of any line or entry."""


class Spot(NamedTuple):
    entry: int
    line: int
    column: int
    """In characters, not cells."""


class Stretch(NamedTuple):
    start: Spot
    end: Spot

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
