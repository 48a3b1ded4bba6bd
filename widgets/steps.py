"""The pages of a step-by-step screen: a list to pick from, and a form to fill in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from rich.cells import cell_len
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.widgets import Input, OptionList, Static

from jace.agent_core.text import one_line, printable

T = TypeVar("T")
_LABEL_WIDTH = 48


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

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move('cursor_up')"),
        Binding("down", "move('cursor_down')"),
        Binding("pageup", "move('page_up')"),
        Binding("pagedown", "move('page_down')"),
    ]

    def __init__(
        self,
        lead: str,
        rows: Sequence[Row[T]],
        picked: Callable[[T], object],
        *,
        note: str = "",
        placeholder: str = "Type to filter",
        typed: Callable[[str], Row[T]] | None = None,
    ) -> None:
        super().__init__(lead, "↑↓ move · enter choose", note)
        self._rows, self._picked, self._typed = rows, picked, typed
        self._shown: list[Row[T]] = []
        self._filter = _input(Field("", placeholder=placeholder))
        self._list = OptionList()
        self._list.can_focus = False

    def compose(self) -> ComposeResult:
        yield from (Static(self._lead, classes="lead"), self._filter, self._list)

    def on_mount(self) -> None:
        self._show("")

    def on_input_changed(self, event: Input.Changed) -> None:
        self._show(event.value.strip())

    def on_input_submitted(self) -> None:
        if self._list.highlighted is not None:
            self._picked(self._shown[self._list.highlighted].value)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self._picked(self._shown[event.option_index].value)

    async def action_move(self, how: str) -> None:
        await self._list.run_action(how)

    def _show(self, text: str) -> None:
        words = text.casefold().split()
        found = [row for row in self._rows if all(word in f"{row.label} {row.note}".casefold() for word in words)]
        self._shown = sorted(found, key=lambda row: row.label != text)
        if text and self._typed and all(row.label != text for row in found):
            self._shown.append(self._typed(text))
        width = min(_LABEL_WIDTH, max((cell_len(row.label) for row in self._shown), default=0))
        self._list.set_options(
            Content.assemble(
                one_line(row.label),
                " " * (max(0, width - cell_len(row.label)) + 3),
                (one_line(row.note), "$text-muted"),
            )
            for row in self._shown
        )
        self._list.highlighted = 0 if self._shown else None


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


def _input(field: Field) -> Input:
    box = Input(field.value, field.placeholder, password=field.secret)
    box.cursor_blink = False
    if field.title:
        box.border_title = Content(field.title)
    return box
