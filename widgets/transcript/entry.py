"""What every entry of the transcript can do, and the parts that entries are drawn from."""

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

from rich.segment import Segment

from jace.agent_core.events.display import Display
from jace.agent_core.text import local_duration
from jace.agent_core.text.language import marked, plural, tr
from jace.themes.palette import Palette
from jace.widgets.render.lines import Line, Trim, clip, ink
from jace.widgets.render.markdown import MarkdownStream

SPINNER_SECONDS = 0.2
OPEN_LINES = 40
"""An opened entry shows this many lines, and leaves the rest to the pager."""
INDENT: Line = [Trim("  ")]


@dataclass(frozen=True)
class DrawStyle:
    """All that drawing depends on, apart from the entry and the clock."""

    width: int
    palette: Palette


@dataclass
class Drawing:
    lines: list[Line]
    more: int | None = None
    """The line that opens the pager."""
    stream: MarkdownStream | None = None
    """Work that the entry's next drawing can reuse."""
    draft: bool = False
    """Made in a hurry, and to be drawn again in a moment."""
    anchors: dict[int, int] = field(default_factory=dict)
    """The offset in the entry's source of each line where the drawing jumps."""


class Entry(ABC):
    """One block of the transcript. It holds only source text, and its lines are drawn when it comes into view."""

    spaced: ClassVar[bool] = True
    """A blank line sets it off from its neighbours."""
    introduces: ClassVar[bool] = False
    """While folded, it sits right on top of whatever follows."""
    foldable: ClassVar[bool] = False
    searched: ClassVar[bool] = True
    """False where it only repeats other entries."""

    index = -1
    turn = 0
    running = False
    withdrawn = False
    chosen: bool | None = None
    """Whether the user opened or folded it."""
    peek: int | None = None
    """An offset in the source that a search wants shown."""

    @property
    def hidden(self) -> bool:
        return self.withdrawn

    @property
    def open(self) -> bool:
        return self.peek is not None or (self.opens_itself() if self.chosen is None else self.chosen)

    def opens_itself(self) -> bool:
        return False

    def toggle(self) -> "list[Entry]":
        """Open or fold, and return the entries that this changes."""
        self.chosen, self.peek = not self.open, None
        return [self]

    def estimate(self, width: int) -> int:
        """A cheap guess at the number of lines, which only the scrollbar relies on."""
        return 8 if self.open else 1

    def in_full(self) -> Display:
        """What the pager shows: the `log` if there is one, or else the `body`."""
        return Display(verb=marked("Message"), body=self.source())

    @abstractmethod
    def source(self) -> str:
        """The whole text, printable, unwrapped and undecorated: what is searched and copied."""

    @abstractmethod
    def draw(self, draw_style: DrawStyle, previous: Drawing | None) -> Drawing:
        """Draw the entry. `previous` is its last drawing in the same style, if that is still cached."""


class Working(Entry):
    """A spinner and its `source`, for work that leaves no entry of its own."""

    spaced = False
    running = True

    def draw(self, draw_style: DrawStyle, previous: Drawing | None) -> Drawing:
        label = Segment(self.source(), ink(draw_style.palette.muted))
        return Drawing([clip([*INDENT, spinner(time.time(), draw_style.palette), label], draw_style.width)])


def prose_height(text: str, width: int) -> int:
    return 1 + text.count("\n") + len(text) // width


def arrow(is_open: bool, palette: Palette) -> Segment:
    return Trim("▾ " if is_open else "▸ ", ink(palette.muted))


def spinner(now: float, palette: Palette) -> Segment:
    return Trim(f"{spinner_sign(now)} ", ink(palette.accent))


def spinner_sign(now: float) -> str:
    return "◐◓◑◒"[int(now / SPINNER_SECONDS) % 4]


def whole_seconds(seconds: int) -> str:
    return local_duration(seconds).replace(".0", "")


def elapsed(seconds: float) -> str:
    """A running clock in whole seconds, with its gap; nothing in the first second."""
    return f"  {whole_seconds(int(seconds))}" if seconds >= 1 else ""


def more_line(lines: int, width: int, palette: Palette, *, at_least: bool = False) -> Line:
    if at_least:
        return link_line(plural("at least {n} more line", "at least {n} more lines", lines), width, palette)
    return link_line(plural("{n} more line", "{n} more lines", lines), width, palette)


def link_line(label: str, width: int, palette: Palette) -> Line:
    return clip([Trim(f"… {label}", ink(palette.accent)), Trim("  " + tr("click to read"), ink(palette.muted))], width)
