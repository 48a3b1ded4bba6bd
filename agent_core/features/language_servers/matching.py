"""Tells new errors from old ones, whose lines may have moved or been rewritten."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable
from pathlib import Path

from msgspec import Struct

WORD = re.compile(r"[^\W\d]\w*")
_LINE_NUMBER = re.compile(r"(?<=:)\d+|(?<=line )\d+")


class Error(Struct, frozen=True):
    path: Path
    line: int
    code: str
    message: str
    source: str
    """The text of that line, without its indent."""
    subject: str
    """The name that it is about, if its span ends with one."""

    @property
    def label(self) -> str:
        return f"{self.code}: {self.message}"

    @property
    def gist(self) -> str:
        """The label without line numbers."""
        return _LINE_NUMBER.sub("", self.label)


def added(before: Iterable[Error], after: Iterable[Error], reworded: Collection[str] | None = None) -> list[Error]:
    """The errors of `after` that `before` lacks. Each earlier one accounts for one later one, the likest first.

    With `reworded`, the words that came or went with the edits, an error is also old if only such words differ.
    """

    def blank(text: str) -> str:
        return WORD.sub(lambda word: "" if word[0] in (reworded or ()) else word[0], text)

    likenesses: list[Callable[[Error], Hashable]] = [
        lambda error: (error.path, error.gist, error.source),
        lambda error: (error.gist, error.source),  # The code went to another file.
        lambda error: (error.path, error.gist),
    ]
    if reworded is not None:
        likenesses.append(lambda error: (error.path, error.code, blank(error.source), blank(error.gist)))
    old, new = list(before), list(after)
    for likeness in likenesses:
        old, new = _without(old, new, likeness), _without(new, old, likeness)
    return new


def _without(errors: list[Error], others: list[Error], likeness: Callable[[Error], Hashable]) -> list[Error]:
    left, kept = Counter(map(likeness, others)), []
    for error in errors:
        left[key := likeness(error)] -= 1
        if left[key] < 0:
            kept.append(error)
    return kept
