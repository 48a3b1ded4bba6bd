"""Lines of styled text: measuring, wrapping and cutting by terminal cells."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from string import ascii_letters, digits

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.segment import Segment
from rich.style import Style

from jace.agent_core.text import printable

Line = list[Segment]

_CJK = "\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff"
_OPENING = "（「『《〈【“‘"
_CLOSING = "，。、；：？！）」』》〉】”’…"
# Chinese may break between any two characters, except that punctuation stays with the one it belongs to.
# Compiled on first use, since ranges this wide take milliseconds.
_WORDS = f" +|[{_OPENING}]*(?:[{_CJK}]|[^ {_CJK}]+)[{_CLOSING}]*"
_UNBROKEN = re.compile("[!-~]{2}")
_IN_NAMES = f"{ascii_letters}{digits}_"
_LINE_BREAKS = str.maketrans("\u2028\u2029", "  ")


class Trim(Segment):
    """Decoration, such as a bullet or a line number, which is no part of the text that was drawn."""

    __slots__ = ()


@lru_cache(maxsize=1024)
def ink(colour: str | None = None, on: str | None = None, *, bold: bool = False, italic: bool = False) -> Style:
    """A style from a palette's colours. Rich names the terminal's own without Textual's `ansi_`."""
    colour, on = (name.removeprefix("ansi_") if name else None for name in (colour, on))
    return Style(color=colour, bgcolor=on, bold=bold or None, italic=italic or None)


class LazyLines:
    """Lines in parts of known height, each drawn when it is first read. So a long text opens as soon as a short one."""

    def __init__(self, lines: Iterable[Line] = ()) -> None:
        self._starts, self._parts = [0], list[Callable[[], list[Line]]]()
        self.extend(lines)

    def add(self, height: int, draw: Callable[[], list[Line]]) -> None:
        self._starts.append(len(self) + height)
        self._parts.append(cache(draw))

    def extend(self, lines: Iterable[Line]) -> None:
        if isinstance(lines, LazyLines):
            offset = len(self)
            self._starts += [offset + start for start in lines._starts[1:]]
            self._parts += lines._parts
        elif drawn := list(lines):
            self.add(len(drawn), lambda: drawn)

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, y: int) -> Line:
        part = bisect_right(self._starts, y) - 1
        # Colours that split an emoji can make a line seem to fit, and so the part shorter than was measured.
        return next(iter(self._parts[part]()[y - self._starts[part] :]), [])

    def __iter__(self) -> Iterator[Line]:
        return (line for draw in self._parts for line in draw())


def clean(text: str) -> str:
    """Outside text in which every character but the line feed has a known width."""
    text = printable(text).expandtabs(4)
    return text if text.isascii() else text.translate(_LINE_BREAKS)


def styled(text: str, style: Style | None) -> list[Line]:
    """Outside text in one style, a line for each of its own."""
    return [[Segment(line, style)] for line in clean(text).split("\n")]


def width_of(line: Iterable[Segment]) -> int:
    return sum(cell_len(segment.text) for segment in line)


def text_of(line: Iterable[Segment]) -> str:
    return "".join(segment.text for segment in line)


def clip(line: Line, width: int) -> Line:
    """At most `width` cells, ending in `…` where something was cut."""
    if width_of(line) <= width:
        return line
    kept: Line = []
    room = width - 1
    for segment in line:
        if cell_len(segment.text) > room:
            return [*kept, segment._replace(text=set_cell_size(segment.text, room) + "…")] if room >= 0 else []
        kept.append(segment)
        room -= cell_len(segment.text)
    return kept


def beside(title: Line, facts: Line, width: int) -> Line:
    """A title and what follows it. The title is cut first, but keeps half of the width."""
    return clip(clip(title, max(width // 2, width - width_of(facts))) + facts, width)


def fill(line: Line, width: int, background: str) -> Line:
    """The line as a band of colour, `width` cells wide. A segment's own background wins."""
    band = ink(on=background)
    padding = Trim(" " * max(0, width - width_of(line)), band)
    return [*(segment._replace(style=band + segment.style) for segment in line), padding]


def paint(line: Line, start: int, end: int, style: Style) -> Line:
    """The line with a style laid over some of its characters."""
    before, inside, after = _slices(line, [(0, start), (start, end), (end, len(text_of(line)))])
    return [*before, *(part._replace(style=part.style + style if part.style else style) for part in inside), *after]


def as_trim(line: Line) -> Line:
    return [Trim(*segment) for segment in line]


def hang(lines: Iterable[Line], first: Line, rest: Line | None = None) -> list[Line]:
    """Put `first` before the first line, and `rest` (by default as many spaces) before the others."""
    first, rest = as_trim(first), [Trim(" " * width_of(first))] if rest is None else as_trim(rest)
    return [(rest if index else first) + line for index, line in enumerate(lines)]


def fold(line: Line, width: int) -> list[Line]:
    """Break at the edge and keep every space, as code needs."""
    if width_of(line) <= width:
        return [line]
    plain = text_of(line)
    spans = []
    start = 0
    for piece in chop_cells(plain, max(2, width)):
        spans.append((start, start + len(piece)))
        start += len(piece)
    return _slices(line, spans)


def fold_at_words(line: Line, width: int) -> list[Line]:
    """As `fold`, but a word that would be split goes to the next row, unless that leaves half of this one empty."""
    if width_of(line) <= width:
        return [line]
    plain, width = text_of(line), max(2, width)
    spans = []
    start = 0
    while start < len(plain):
        # Some characters take no cell, so a row may hold more of them than its width.
        piece = next(filter(None, chop_cells(plain[start : start + 4 * width], width)))
        size = len(piece)
        if _UNBROKEN.match(plain, start + size - 1):
            places = (piece.rfind(" ") + 1, len(piece.rstrip(_IN_NAMES)))
            size = next((place for place in places if place > size // 2), size)
        spans.append((start, start + size))
        start += size
    return _slices(line, spans)


def wrap(line: Line, width: int) -> list[Line]:
    """Break between words, as prose needs."""
    if width_of(line) <= width:
        return [line]
    return _slices(line, word_spans(text_of(line), max(2, width)))


def wrap_text(text: str, width: int, style: Style | None) -> list[Line]:
    """Outside text as prose, keeping its own line breaks."""
    return [row for line in styled(text, style) for row in wrap(line, width)]


def word_spans(plain: str, width: int) -> Iterator[tuple[int, int]]:
    start = end = used = 0
    for match in re.finditer(_WORDS, plain):
        word = match[0]
        if word[0] == " ":
            used += len(word)
            continue
        size = cell_len(word)
        if used + size > width:
            if end > start:
                yield start, end
            start, used = match.start(), 0
            if size > width:
                *whole, last = chop_cells(word, width)
                for piece in whole:
                    yield start, start + len(piece)
                    start += len(piece)
                size = cell_len(last)
        used += size
        end = match.end()
    yield start, end


def _slices(line: Line, spans: Iterable[tuple[int, int]]) -> list[Line]:
    """The parts of the line between rising character offsets, in one pass."""
    rows = []
    index = offset = 0
    for start, end in spans:
        row = []
        while index < len(line) and offset < end:
            text = line[index].text
            if part := text[max(0, start - offset) : end - offset]:
                row.append(line[index]._replace(text=part))
            if offset + len(text) > end:
                break
            offset += len(text)
            index += 1
        rows.append(row)
    return rows
