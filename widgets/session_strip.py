"""The line at the top of the screen that has each session's title and state."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from textual import events
from textual.content import Content
from textual.message import Message
from textual.widget import Widget

from jace.agent_core.text import one_line
from jace.widgets.fitting import spread

Standing = Literal["new", "running", "needs you", "done", "failed"]
_SIGNS: dict[Standing, tuple[str, str]] = {
    "new": ("·", "$text-muted"),
    "running": ("◐", "$primary"),
    "needs you": ("?", "bold $warning"),
    "done": ("✓", "$success"),
    "failed": ("✗", "$error"),
}
_WIDEST, _ROOMY, _NARROWEST = 40, 26, 8
"""Cells for one session. From `_ROOMY` up, its state is also given in words."""


class Tab(NamedTuple):
    title: str
    standing: Standing


class SessionStrip(Widget):
    """It shows only while there is more than one session."""

    DEFAULT_CSS = "SessionStrip { height: 1; text-wrap: nowrap; pointer: pointer; }"
    ALLOW_SELECT = False

    @dataclass
    class Picked(Message):
        index: int

    def __init__(self, next_key: str) -> None:
        super().__init__()
        self.display = False
        self._hint = f"{next_key} next "
        self._tabs: Sequence[Tab] = ()
        self._current = 0
        self._ends: list[tuple[int, int]] = []
        """For each session in view, its index and the column at which it ends."""

    def show(self, tabs: Sequence[Tab], current: int) -> None:
        if (tabs, current) != (self._tabs, self._current):
            self._tabs, self._current = tabs, current
            self.display = len(tabs) > 1
            self.refresh()

    def render(self) -> Content:
        width, total = self.size.width, max(1, len(self._tabs))
        hint = self._hint if width >= total * 2 * _NARROWEST + len(self._hint) else ""
        each = max(_NARROWEST, min(_WIDEST, (width - len(hint)) // total))
        first = max(0, self._current + 1 - max(1, width // each))
        line, self._ends = Content(), []
        for index, tab in list(enumerate(self._tabs))[first:]:
            line += _label(tab, each, index == self._current)
            self._ends.append((index, line.cell_length))
        return spread(line, Content.styled(hint, "$text-muted"), width) if hint else line.truncate(width)

    def on_click(self, event: events.Click) -> None:
        if (index := next((index for index, end in self._ends if event.x < end), None)) is not None:
            self.post_message(self.Picked(index))


def _label(tab: Tab, width: int, current: bool) -> Content:
    sign, style = _SIGNS[tab.standing]
    word = f" {tab.standing}" if width >= _ROOMY and tab.standing != "new" else ""
    title = Content(one_line(tab.title) or "New session").truncate(width - len(word) - 5, ellipsis=True)
    title = title.stylize("bold underline" if current else "$text-muted")
    return Content.assemble(" ", (sign, style), " ", title, (word, style), "  ")
