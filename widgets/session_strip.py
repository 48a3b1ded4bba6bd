"""The line at the top of the screen with the project, its branch, and each session's title and state."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from rich.cells import cell_len
from textual import events
from textual.content import Content
from textual.message import Message
from textual.widget import Widget

from jace.agent_core.text import one_line
from jace.agent_core.text.language import marked, tr
from jace.widgets.fitting import path_end, spread
from jace.widgets.welcome import short_folder

Standing = Literal["new", "running", "needs you", "done", "failed"]
_WORDS: dict[Standing, str] = {
    "running": marked("running"),
    "needs you": marked("needs you"),
    "done": marked("done"),
    "failed": marked("failed"),
}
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
    folder: str = ""
    branch: str = ""


class SessionStrip(Widget):
    DEFAULT_CSS = """
    SessionStrip { height: 1; text-wrap: nowrap; pointer: pointer; background: $border-blurred 65%; }
    SessionStrip:ansi { background: $background; }
    SessionStrip.-ruled { height: 2; background: $background; border-bottom: solid $border-blurred; }
    """
    ALLOW_SELECT = False

    @dataclass
    class Picked(Message):
        index: int

    def __init__(self, next_key: str) -> None:
        super().__init__()
        self._hint = tr("{key} next", key=next_key) + " "
        self._tabs: Sequence[Tab] = ()
        self._current = self._first_column = 0
        self._ends: list[tuple[int, int]] = []
        """For each session in view, its index and the column at which it ends."""

    def show(self, tabs: Sequence[Tab], current: int) -> None:
        if (tabs, current) != (self._tabs, self._current):
            self._tabs, self._current = tabs, current
            self.refresh()

    def render(self) -> Content:
        if not self._tabs:
            return Content()
        width, total, tab = self.size.width, len(self._tabs), self._tabs[self._current]
        line, self._ends = _place(tab, width * 2 // 3 if total == 1 else max(0, width - total * _ROOMY - 12)), []
        room = width - line.cell_length
        if total == 1:
            return line + _label(tab, room, alone=True) if tab.title else line
        hint = self._hint if room >= total * 2 * _NARROWEST + cell_len(self._hint) else ""
        each = max(_NARROWEST, min(_WIDEST, (room - cell_len(hint)) // total))
        first = max(0, self._current + 1 - max(1, room // each))
        self._first_column = line.cell_length
        for index, tab in list(enumerate(self._tabs))[first:]:
            line += _label(tab, each, current=index == self._current)
            self._ends.append((index, line.cell_length))
        return spread(line, Content.styled(hint, "$text-muted"), width) if hint else line.truncate(width)

    def on_click(self, event: events.Click) -> None:
        if (
            index := next((index for index, end in self._ends if self._first_column <= event.x < end), None)
        ) is not None:
            self.post_message(self.Picked(index))


def _place(tab: Tab, width: int) -> Content:
    """The name, the folder and the branch, or as many of the last as fit."""
    folder, branch = short_folder(tab.folder) if tab.folder else "", one_line(tab.branch, 24)
    name = (" jace ", "bold $primary")
    at_branch = (f" {branch} " if branch else "", "$success")
    choices = (
        Content.assemble(name, f" {path_end(folder, 32)} ", at_branch, " "),
        Content.assemble(name, f" {one_line(Path(folder).name, 20)} ", at_branch, " "),
        Content.assemble(at_branch),
    )
    return next((choice for choice in choices if choice.cell_length <= width), Content())


def _label(tab: Tab, width: int, *, current: bool = False, alone: bool = False) -> Content:
    sign, style = _SIGNS[tab.standing]
    word = f" {tr(_WORDS[tab.standing])}" if width >= _ROOMY and tab.standing != "new" and not alone else ""
    title = Content(one_line(tab.title) or tr("New session")).truncate(width - cell_len(word) - 5, ellipsis=True)
    title = title.stylize("bold" if alone else "bold underline" if current else "$text-muted")
    return Content.assemble(" ", (sign, style), " ", title, (word, style), "  ")
