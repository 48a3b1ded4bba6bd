"""A short list above the prompt, from which keys or a click choose. It never takes the focus."""

from collections.abc import Sequence

from rich.cells import cell_len
from textual import events
from textual.content import Content
from textual.message import Message
from textual.widget import Widget

from jace.agent_core.text import one_line
from jace.widgets.fitting import path_end

_ROWS = 8


class Popup(Widget):
    ALLOW_SELECT = False
    DEFAULT_CSS = """
    Popup {
        display: none;
        margin: 0 1;
        background: $surface;
        text-wrap: nowrap;
        text-overflow: ellipsis;
        pointer: pointer;
    }
    """

    class Clicked(Message):
        """A row was clicked, and `index` has moved to it."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: Sequence[tuple[str, str]] = ()
        self.index = 0
        self.moved = False
        """The user chose the marked row, which is otherwise only the best guess."""
        self._top = 0

    def offer(self, rows: Sequence[tuple[str, str]]) -> None:
        """Show rows, each a label and a note. With none, the popup closes."""
        if rows or self.rows:
            self.rows, self.index, self._top, self.moved = rows, 0, 0, False
            self.styles.height = min(len(rows), _ROWS)
            self.display = bool(rows)
            self.refresh()

    def move(self, step: int) -> None:
        if self.rows:
            self.index, self.moved = (self.index + step) % len(self.rows), True
            self._top = min(max(self._top, self.index - _ROWS + 1), self.index)
            self.refresh()

    def render(self) -> Content:
        width = self.size.width
        counter = f" {self.index + 1}/{len(self.rows)} " if len(self.rows) > _ROWS else ""
        room = max(1, width - len(counter))
        shown = [(_fitted(label, room - 2), one_line(note)) for label, note in self.rows[self._top : self._top + _ROWS]]
        column = max((cell_len(label) for label, _ in shown), default=0) + 2
        lines = []
        for index, (label, note) in enumerate(shown, self._top):
            marked = index == self.index
            line = Content.assemble(("› " if marked else "  ", "$primary"), (label, "bold" if marked else ""))
            if note:
                line += Content.styled(" " * (column - cell_len(label)) + note, "$text-muted")
            line = line.truncate(room, ellipsis=True, pad=True)
            if marked:
                line = (line + Content.styled(counter, "$text-muted")).stylize_before("on $primary 20%")
            lines.append(line)
        return Content("\n").join(lines)

    def on_click(self, event: events.Click) -> None:
        self.move(self._top + event.y - self.index)
        self.post_message(self.Clicked())

    def on_mouse_scroll_down(self) -> None:
        self.move(1)

    def on_mouse_scroll_up(self) -> None:
        self.move(-1)


def _fitted(label: str, width: int) -> str:
    label = one_line(label, 1000)
    return path_end(label, width) if label.startswith("@") else label
