"""Which part of a source text each drawn word came from, so that copying and searching work on the source."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from jace.widgets.render.lines import Line, Trim

Point = tuple[int, int]
"""A line, and a number of characters into it."""

_WORDS = re.compile(r"\w+|\S")
_SIGN_REACH = 200
"""A lone sign may stand for other source, as `<` does for `&lt;`, so it is not looked for far ahead."""
_PAIRED = ("**", "`")


class _Word(NamedTuple):
    line: int
    column: int
    offset: int
    text: str


class SourceMap:
    """Maps drawn words to their source. Drawing wraps, decorates and drops syntax, but keeps words in order.

    `anchors` gives the offset to look from, for each line where the drawing jumps in the source.
    """

    def __init__(self, lines: Sequence[Line], source: str, anchors: Mapping[int, int]) -> None:
        self._source = source
        self._words: list[_Word] = []
        offset = 0
        for number, line in enumerate(lines):
            offset = anchors.get(number, offset)
            if found := self._locate(number, line, offset):
                self._words += found
                offset = found[-1].offset + len(found[-1].text)

    def point(self, offset: int) -> Point:
        """Where this offset is drawn, or the nearest place before it."""
        before = [word for word in self._words if word.offset <= offset]
        if not before:
            return 0, 0
        word = max(reversed(before), key=lambda word: word.offset)
        return word.line, word.column + min(offset - word.offset, len(word.text))

    def between(self, start: Point, end: Point) -> str:
        """The source of what is drawn from `start` up to `end`."""
        inside = [
            word
            for word in self._words
            if start < (word.line, word.column + len(word.text)) and (word.line, word.column) < end
        ]
        if not inside:
            return ""
        source, first, last = self._source, inside[0], inside[-1]
        low = first.offset + (max(0, start[1] - first.column) if first.line == start[0] else 0)
        high = last.offset + (min(len(last.text), end[1] - last.column) if last.line == end[0] else len(last.text))
        line_start = source.rfind("\n", 0, low) + 1
        line_end = len(source) if (at := source.find("\n", high)) < 0 else at
        # Whole lines come with the syntax around them: indentation, bullets, a table's bars.
        if "\n" in source[low:high] or start < (first.line, first.column):
            if not self._any_drawn(line_start, low):
                low = line_start
            if not self._any_drawn(high, line_end):
                high = line_end
        return _balanced(source, low, high)

    def _any_drawn(self, low: int, high: int) -> bool:
        return low < high and any(low < word.offset + len(word.text) and word.offset < high for word in self._words)

    def _locate(self, number: int, line: Line, offset: int) -> list[_Word]:
        found = []
        for column, text in _words(line):
            reach = None if text[0].isalnum() else offset + _SIGN_REACH
            if (at := self._source.find(text, offset, reach)) >= 0:
                found.append(_Word(number, column, at, text))
                offset = at + len(text)
        # Back again, or the `n` of `n = 1` would be the one in the fence's `python`.
        for index, word in reversed(list(enumerate(found))):
            offset = self._source.rfind(word.text, word.offset, offset)
            found[index] = word._replace(offset=offset)
        return found


def _words(line: Line) -> Iterator[tuple[int, str]]:
    column = 0
    for segment in line:
        if not isinstance(segment, Trim):
            yield from ((column + match.start(), match[0]) for match in _WORDS.finditer(segment.text))
        column += len(segment.text)


def _balanced(source: str, low: int, high: int) -> str:
    """Extend a selection to the other half of a code fence or an emphasis that it touches."""
    if source.count("```", low, high) % 2:
        opening = source.rfind("\n", 0, max(0, low - 1)) + 1
        if source.startswith("\n```", high):
            high += 4
        elif source.startswith("```", opening):
            low = opening
    for mark in _PAIRED:
        if source.count(mark, low, high) % 2:
            if source.endswith(mark, 0, low):
                low -= len(mark)
            elif source.startswith(mark, high):
                high += len(mark)
    return source[low:high]
