"""Markdown that is still being written, drawn at a cost that does not grow with its length."""

import re
from typing import TYPE_CHECKING

from jace.themes.palette import Palette
from jace.widgets.render.lines import Line, clean, text_of
from jace.widgets.render.markdown import markdown_lines, parser

if TYPE_CHECKING:
    from markdown_it.token import Token

_LONG_FENCE = 400
_LONG_BLOCK = 1500
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")


class MarkdownStream:
    """Finished blocks are drawn once. The early part of a long unfinished block is kept as a draft.

    A draft can differ a little from the real thing, as in a table's column widths, so the block is drawn
    once more when it ends.
    """

    _text: str

    def __init__(self, width: int, palette: Palette) -> None:
        self._width = width
        self._palette = palette
        self._restart()

    @property
    def drafted(self) -> bool:
        """Whether the last block is a draft, which takes a while to draw for real."""
        return bool(self._draft)

    def lines(self, text: str, *, final: bool = False) -> list[Line]:
        """The lines for all the text so far. With `final`, they equal those of `markdown_lines`."""
        if not text.startswith(self._text):
            self._restart()
        self._text = text
        if final:
            return _joined(self._finished, self._render(text[self._start :]))
        self._advance()
        return _joined(self._finished, self._draft + self._render(self._tail()))

    def _restart(self) -> None:
        self._text = ""
        self._finished: list[Line] = []
        self._open_block(0)

    def _open_block(self, start: int) -> None:
        self._start = self._drafted = start
        self._draft: list[Line] = []
        # What the text after the draft needs in front to parse as it did, such as the line that opened a fence.
        self._lead = ""

    def _tail(self) -> str:
        return self._lead + self._text[self._drafted :]

    def _render(self, text: str) -> list[Line]:
        return markdown_lines(text, self._width, self._palette)

    def _advance(self) -> None:
        tail = self._tail()
        if boundary := last_start(tail, level=0):
            block = self._text[self._start :]
            if end := last_start(block, level=0) if self._drafted > self._start else boundary:
                self._finished = _joined(self._finished, self._render(block[:end]))
                self._open_block(self._start + end)
            else:
                self._keep([*self._render(tail[:boundary]), []], boundary, "")
            tail = self._tail()
        if len(tail) > _LONG_FENCE:
            self._shorten(tail)

    def _shorten(self, tail: str) -> None:
        tokens = _blocks(tail)
        kind = tokens[0].type if tokens else ""
        source = tail.lstrip("\n").split("\n")
        lead = "".join(f"{line}\n" for line in source[: {"fence": 1, "table_open": 2}.get(kind, 0)])
        # The last whole line stays out of the draft, since it may be the one that closes a fence.
        cut = tail[: tail.rfind("\n") + 1].rstrip().rfind("\n") + 1
        if kind != "fence" and len(tail) <= _LONG_BLOCK:
            return
        if kind.endswith("list_open"):
            cut = last_start(tail, level=1) or cut
        if cut > len(lead):
            self._keep(self._render(tail[:cut]), cut, lead)
        elif kind == "paragraph_open":
            cut = tail.rfind(" ", len(tail) - 200, -1) + 1 or len(tail) - 1
            *whole, last = self._render(tail[:cut]) or [[]]
            space = " " if tail[cut - 1] == " " else ""
            self._keep(whole, cut, _PUNCTUATION.sub(r"\\\g<0>", text_of(last)) + space)

    def _keep(self, lines: list[Line], cut: int, lead: str) -> None:
        if cut > len(self._lead):
            self._draft += lines
            self._drafted += cut - len(self._lead)
            self._lead = lead


def _joined(before: list[Line], after: list[Line]) -> list[Line]:
    return [*before, [], *after] if before and after else before + after


def _blocks(text: str) -> "list[Token]":
    tokens: list[Token] = []
    parser().block.parse(clean(text), parser(), {}, tokens)
    return tokens


def last_start(text: str, level: int) -> int:
    """Where the last block at this level of nesting starts, or 0 if it is the first.

    An unfinished line does not count: `2` is a paragraph until it becomes the list item `2. Test`.
    """
    whole = text[: text.rfind("\n") + 1]
    starts = [token.map[0] for token in _blocks(whole) if token.level == level and token.map]
    return sum(len(line) + 1 for line in whole.split("\n")[: starts[-1]]) if len(starts) > 1 else 0
