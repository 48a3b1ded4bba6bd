"""The pages of a step-by-step screen: a list to pick from, and a form to fill in."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.events import Paste
from textual.widgets import Input

from jace.agent_core.events.questions import Option
from jace.agent_core.text import printable
from jace.agent_core.text.language import tr
from jace.widgets.picker import Picker
from jace.widgets.prose import Prose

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
        self.screen.set_focus(self.query_one(Input))


class PickStep(Step, Generic[T]):
    """A list to pick from, which typing filters. With `typed`, text that names no row can be picked too."""

    def __init__(
        self,
        lead: str,
        rows: Sequence[Row[T]],
        picked: Callable[[T], object],
        *,
        note: str = "",
        placeholder: str = "",
        typed: Callable[[str], T] | None = None,
    ) -> None:
        super().__init__(lead, tr("↑↓ move · enter choose"), note)
        self._rows, self._picked, self._typed = rows, picked, typed
        options = [Option(value=str(index), label=row.label, note=row.note) for index, row in enumerate(rows)]
        self._picker = Picker(options, placeholder=placeholder, typed=_as_typed if typed else None)

    def compose(self) -> ComposeResult:
        yield from (Prose(self._lead, classes="lead"), self._picker)

    def on_picker_picked(self, message: Picker.Picked) -> None:
        if message.option.value:
            self._picked(self._rows[int(message.option.value)].value)
        elif self._typed:
            self._picked(self._typed(message.option.label))


class FormStep(Step):
    """A form. Enter goes on to a later field that is empty, or else calls `filled` with the text of each."""

    # With priority the focus moves at once, so that the very next key reaches the new field.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,shift+tab", "app.focus_previous", priority=True),
        Binding("down,tab", "app.focus_next", priority=True),
    ]

    def __init__(self, lead: str, fields: Sequence[Field], filled: Callable[..., object], note: str = "") -> None:
        super().__init__(lead, tr("tab next field · enter go on") if len(fields) > 1 else tr("enter go on"), note)
        self._inputs = [_input(field) for field in fields]
        self._filled = filled

    def compose(self) -> ComposeResult:
        yield Prose(self._lead, classes="lead")
        yield from self._inputs

    def take_focus(self) -> None:
        self.screen.set_focus(next((field for field in self._inputs if not field.value), self._inputs[-1]))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if empty := [field for field in self._inputs[self._inputs.index(event.input) + 1 :] if not field.value]:
            self.screen.set_focus(empty[0])
        else:
            self._filled(*(field.value.strip() for field in self._inputs))


class _Box(Input):
    def on_paste(self, event: Paste) -> None:
        """Text after a tab or a line break is for the next field, as when a password manager types it."""
        event.stop()
        event.prevent_default()
        boxes = list(self.parent.query(_Box)) if self.parent else [self]
        for box, part in zip(boxes[boxes.index(self) :], re.split(r"[\t\r\n]+", event.text.strip()), strict=False):
            box.replace(part, *box.selection)
            self.screen.set_focus(box)


def _as_typed(text: str) -> Option:
    return Option(value="", label=text, note=tr("use it as typed"))


def _input(field: Field) -> Input:
    box = _Box(field.value, field.placeholder, password=field.secret)
    box.cursor_blink = False
    if field.title:
        box.border_title = Content(field.title)
    return box
