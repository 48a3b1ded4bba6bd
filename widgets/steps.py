"""The pages of a step-by-step screen: a list to pick from, and a form to fill in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.widgets import Input, Static

from jace.agent_core.questions import Option
from jace.agent_core.text import printable
from jace.widgets.picker import Picker

T = TypeVar("T")


@dataclass(frozen=True)
class Row(Generic[T]):
    label: str
    note: str
    value: T


@dataclass(frozen=True)
class Field:
    title: str
    value: str = ""
    placeholder: str = ""
    secret: bool = False


class Step(Vertical):
    def __init__(self, lead: str, keys: str, note: str = "") -> None:
        super().__init__()
        self.keys = keys
        self._lead = Content.assemble(printable(lead), (f"\n{printable(note)}" if note else "", "$text-muted"))

    def take_focus(self) -> None:
        self.query_one(Input).focus()


class PickStep(Step, Generic[T]):
    """Typing filters the rows. With `typed`, text that names no row can be picked too."""

    def __init__(
        self,
        lead: str,
        rows: Sequence[Row[T]],
        picked: Callable[[T], object],
        *,
        note: str = "",
        placeholder: str = "Type to search",
        typed: Callable[[str], T] | None = None,
    ) -> None:
        super().__init__(lead, "↑↓ move · enter choose", note)
        self._rows, self._picked, self._typed = rows, picked, typed
        options = [Option(value=str(index), label=row.label, note=row.note) for index, row in enumerate(rows)]
        self._picker = Picker(options, placeholder=placeholder, typed=_as_typed if typed else None)

    def compose(self) -> ComposeResult:
        yield from (Static(self._lead, classes="lead"), self._picker)

    def on_picker_picked(self, message: Picker.Picked) -> None:
        if message.option.value:
            self._picked(self._rows[int(message.option.value)].value)
        elif self._typed:
            self._picked(self._typed(message.option.label))


class FormStep(Step):
    """Enter in any field calls `filled` with the text of each."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("up", "app.focus_previous"), Binding("down", "app.focus_next")]

    def __init__(self, lead: str, fields: Sequence[Field], filled: Callable[..., object], note: str = "") -> None:
        super().__init__(lead, "tab next field · enter go on" if len(fields) > 1 else "enter go on", note)
        self._inputs = [_input(field) for field in fields]
        self._filled = filled

    def compose(self) -> ComposeResult:
        yield Static(self._lead, classes="lead")
        yield from self._inputs

    def take_focus(self) -> None:
        next((field for field in self._inputs if not field.value), self._inputs[-1]).focus()

    def on_input_submitted(self) -> None:
        self._filled(*(field.value.strip() for field in self._inputs))


def _as_typed(text: str) -> Option:
    return Option(value="", label=text, note="use it as typed")


def _input(field: Field) -> Input:
    box = Input(field.value, field.placeholder, password=field.secret)
    box.cursor_blink = False
    if field.title:
        box.border_title = Content(field.title)
    return box
