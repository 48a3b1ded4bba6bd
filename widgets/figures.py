"""A table of a label and some figures a row, to move through and open by key or mouse."""

from collections.abc import Sequence
from typing import ClassVar

from rich.cells import cell_len
from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.message import Message
from textual.widget import Widget

from jace.agent_core.text import one_line
from jace.widgets.fitting import right_aligned

_LEAST_LABEL = 12


class Figures(Widget, can_focus=True):
    """The table. It draws only the rows in view. A click selects a row, and opens one that is selected."""

    DEFAULT_CSS = "Figures { height: 1fr; text-wrap: nowrap; pointer: pointer; }"
    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)"),
        Binding("down,j", "move(1)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown", "page(1)"),
        Binding("home", "end(-1)"),
        Binding("end", "end(1)"),
    ]

    class Moved(Message):
        pass

    class Opened(Message):
        pass

    def __init__(self) -> None:
        super().__init__()
        self.cursor = 0
        self.opens_at_once = True
        self._columns: Sequence[str] = ()
        self._rows: Sequence[Sequence[str]] = ()
        self._signs: Sequence[Content] = ()
        self._widths: list[int] = []
        self._top = 0

    def show(self, columns: Sequence[str], rows: Sequence[Sequence[str]], signs: Sequence[Content], at: int) -> None:
        """Show rows, each with a sign of one cell before it."""
        self._columns, self._rows, self._signs = columns, rows, signs
        self._widths = [max(map(cell_len, column)) for column in list(zip(columns, *rows, strict=True))[1:]]
        self.move_to(at)

    def move_to(self, index: int) -> None:
        self.cursor = max(0, min(index, len(self._rows) - 1))
        self.refresh()
        self.post_message(self.Moved())

    def render(self) -> Content:
        if not self._rows:
            return Content()
        height = max(1, self.size.height - 1)
        self._top = max(min(self._top, self.cursor, len(self._rows) - height), self.cursor - height + 1, 0)
        place = f"  {self.cursor + 1}/{len(self._rows)}" if len(self._rows) > height else ""
        heading = self._line(Content("    "), (self._columns[0] + place, *self._columns[1:])).stylize("$text-muted")
        return Content("\n").join([heading, *map(self._draw, range(len(self._rows))[self._top : self._top + height])])

    def action_move(self, step: int) -> None:
        self.move_to(self.cursor + step)

    def action_page(self, direction: int) -> None:
        self.action_move(direction * max(1, self.size.height - 2))

    def action_end(self, direction: int) -> None:
        self.action_move(direction * len(self._rows))

    def on_click(self, event: events.Click) -> None:
        if event.y and (index := self._top + event.y - 1) < len(self._rows):
            opens = self.opens_at_once or index == self.cursor
            self.move_to(index)
            if opens:
                self.post_message(self.Opened())

    def on_mouse_scroll_down(self) -> None:
        self.action_move(1)

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-1)

    def _draw(self, index: int) -> Content:
        here = index == self.cursor
        lead = Content.assemble(("› " if here else "  ", "bold $primary"), self._signs[index], " ")
        line = self._line(lead, self._rows[index])
        return line.stylize_before("bold on $surface") if here else line

    def _line(self, lead: Content, cells: Sequence[str]) -> Content:
        """One row. On a narrow screen the middle figures are left out first, since the last matters most."""
        figures = [
            right_aligned(one_line(cell), width + 2) for cell, width in zip(cells[1:], self._widths, strict=True)
        ]
        while (room := self.size.width - lead.cell_length - sum(map(cell_len, figures))) < _LEAST_LABEL and figures[1:]:
            del figures[-2]
        label = Content(one_line(cells[0])).truncate(max(1, room), ellipsis=True, pad=True)
        return Content.assemble(lead, label, *figures)
