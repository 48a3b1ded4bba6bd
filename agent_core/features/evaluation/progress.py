"""A progress bar on standard error. Without a terminal it is a line for each finished item."""

import sys
from contextlib import suppress
from os import environ
from typing import Self

from jace.agent_core.text import one_line, printable

_CELLS = 20


def say(text: str, end: str = "\n") -> None:
    with suppress(OSError):  # A reader that has gone must not stop the work.
        print(printable(text), end=end, file=sys.stderr, flush=True)


class ProgressBar:
    def __init__(self, label: str, total: int) -> None:
        self._label, self._total = label, total
        self._live = sys.stderr.isatty() and environ.get("TERM") != "dumb"

    def __enter__(self) -> Self:
        self.show(0, "")
        return self

    def __exit__(self, *_: object) -> None:
        self._draw("")

    def show(self, done: int, activity: str) -> None:
        full = _CELLS * done // self._total
        self._draw(f"{self._label} {'█' * full}{'░' * (_CELLS - full)} {done}/{self._total}  {one_line(activity)}")

    def finished(self, done: int, text: str) -> None:
        self._draw("")
        say(f"[{done:>{len(str(self._total))}}/{self._total}] {text}")

    def _draw(self, line: str) -> None:
        if self._live:
            with suppress(OSError):
                # With wrapping off, the terminal cuts the line, and knows how wide each character is.
                print(f"\r\x1b[K\x1b[?7l{line}\x1b[?7h", end="", file=sys.stderr, flush=True)
