"""The fields of one task, to edit in place."""

from collections.abc import Sequence
from typing import ClassVar, get_args

from msgspec.structs import replace
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup, VerticalGroup
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from jace.agent_core.events.tasks import Task, TaskType
from jace.agent_core.text import revealed
from jace.widgets.editor import Editor

_TYPES: tuple[TaskType, ...] = get_args(TaskType)


class OneOf(Widget, can_focus=True):
    """A few words in a row, one of which is chosen."""

    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("left", "step(-1)"), Binding("right,space", "step(1)")]

    def __init__(self, words: Sequence[str]) -> None:
        super().__init__()
        self.chosen = 0
        self._words = [f" {word} " for word in words]

    def choose(self, index: int) -> None:
        self.chosen = index % len(self._words)
        self.refresh()

    def render(self) -> Content:
        styles = {self.chosen: "$primary reverse"}
        return Content.assemble(*((word, styles.get(at, "$text-muted")) for at, word in enumerate(self._words)))

    def action_step(self, step: int) -> None:
        self.choose(self.chosen + step)

    def on_click(self, event: events.Click) -> None:
        cells = [at for at, word in enumerate(self._words) for _ in word]
        if event.x < len(cells):
            self.choose(cells[event.x])


class TaskForm(VerticalGroup):
    DEFAULT_CSS = """
    TaskForm {
        .name { width: 13; color: $text-muted; }
        HorizontalGroup:focus-within > .name { color: $primary; text-style: bold; }
        OneOf { width: 1fr; height: 1; pointer: pointer; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("tab,down", "step(1)"),
        Binding("shift+tab,up", "step(-1)"),
        Binding("enter", "submit"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._title, self._description = Editor(), Editor(placeholder="What its worker is told")
        self._check = Editor(placeholder="A command that must pass, if any")
        self._type, self._worktree = OneOf(_TYPES), OneOf(("no", "yes"))
        self._fields: dict[str, Widget] = {
            "Title": self._title,
            "Description": self._description,
            "Check": self._check,
            "Type": self._type,
            "Worktree": self._worktree,
        }
        self._loaded = Task(id="", title="")

    def compose(self) -> ComposeResult:
        for name, field in self._fields.items():
            yield HorizontalGroup(Static(name, classes="name"), field)

    def load(self, task: Task) -> None:
        self._loaded = task
        for editor, text in (
            (self._title, task.title),
            (self._description, task.description),
            (self._check, task.check),
        ):
            editor.load_text(revealed(text))
            editor.move_cursor(editor.document.end)
        self._type.choose(_TYPES.index(task.type))
        self._worktree.choose(task.worktree)

    def filled(self) -> Task:
        return replace(
            self._loaded,
            title=" ".join(self._title.text.split()),
            description=self._description.text.strip(),
            check=self._check.text.strip(),
            type=_TYPES[self._type.chosen],
            worktree=bool(self._worktree.chosen),
        )

    def take_focus(self) -> None:
        if self.screen.focused not in self._fields.values():
            self.screen.set_focus(self._title)

    def action_step(self, step: int) -> None:
        fields = list(self._fields.values())
        at = next((at for at, field in enumerate(fields) if field is self.screen.focused), 0)
        self.screen.set_focus(fields[(at + step) % len(fields)])

    def action_submit(self) -> None:
        self._title.submit()
