"""A form with a line for each field."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup
from textual.content import Content
from textual.widgets import Input, Static

from jace.agent_core.events import QuestionAsked
from jace.agent_core.events.forms import Field
from jace.agent_core.events.questions import Answer, Form
from jace.agent_core.text import one_line, revealed
from jace.themes.palette import Palette
from jace.widgets.key_button import KeyButton
from jace.widgets.questions.modal import Details, Hints, QuestionModal


class FieldLine(Input):
    """Where the field has few values, the side arrows go through them."""

    def __init__(self, field: Field) -> None:
        self.field = field
        self._values = ["yes", "no"] if field.kind == "boolean" else [*field.options] if field.kind != "array" else []
        hint = "←→ to choose" if self._values else ""
        super().__init__(one_line(field.initial, 10_000), hint, compact=True)
        self.cursor_blink = False

    def action_cursor_left(self, select: bool = False) -> None:
        if not self._cycle(-1):
            super().action_cursor_left(select)

    def action_cursor_right(self, select: bool = False) -> None:
        if not self._cycle(1):
            super().action_cursor_right(select)

    def _cycle(self, step: int) -> bool:
        if values := self._values:
            at = values.index(self.value) + step if self.value in values else 0
            self.value = one_line(values[at % len(values)], 10_000)
            self.select_all()
        return bool(values)


class FormModal(QuestionModal):
    DEFAULT_CSS = """
    FormModal FieldLine.-textual-compact { margin-left: 2; background: $surface; }
    FormModal .problem { display: none; color: $error; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss"),
        Binding("enter,ctrl+s", "send"),
        Binding("ctrl+n", "decline"),
        Binding("down,tab", "move(1)", priority=True),
        Binding("up,shift+tab", "move(-1)", priority=True),
    ]

    def __init__(self, asked: QuestionAsked, form: Form, palette: Palette) -> None:
        super().__init__(asked, form.title, {})
        self.editing = True
        self._text = form.text
        self._lines = [FieldLine(field) for field in form.fields]
        self._problem = Static(classes="problem")

    def compose(self) -> ComposeResult:
        with Details():
            yield Static(Content(revealed(self._text)))
            for line in self._lines:
                field = line.field
                about = " · ".join(filter(None, ("required" * field.required, field.description, field.hint)))
                yield Static(Content.assemble((revealed(field.label), "bold"), (f"  {revealed(about)}", "$text-muted")))
                yield line
        yield self._problem
        with HorizontalGroup(id="choosing", classes="buttons"):
            yield KeyButton("ctrl+s", "Send", main=True)
            yield KeyButton("ctrl+n", "Decline")

    def hints(self) -> Hints:
        return [("esc", "close"), ("enter", "next")]

    def take_focus(self) -> None:
        if self.screen.focused not in self._lines:
            self.screen.set_focus(self._lines[0] if self._lines else self, scroll_visible=False)

    def action_move(self, step: int) -> None:
        if (focused := self.screen.focused) in self._lines and isinstance(focused, FieldLine):
            self.screen.set_focus(self._lines[(self._lines.index(focused) + step) % len(self._lines)])

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        if event.input is self._lines[-1]:
            self.action_send()
        elif isinstance(event.input, FieldLine) and self._accepts(event.input):
            self.action_move(1)

    def on_key_button_pressed(self, event: KeyButton.Pressed) -> None:
        (self.action_send if event.key == "ctrl+s" else self.action_decline)()

    def action_send(self) -> None:
        if all(map(self._accepts, self._lines)):
            self.answer(
                Answer(choice="yes", data={line.field.name: line.field.read(line.value) for line in self._lines})
            )

    def action_decline(self) -> None:
        self.choose("no")

    def _accepts(self, line: FieldLine) -> bool:
        self._problem.display = False
        try:
            line.field.read(line.value)
        except ValueError as error:
            self._problem.update(Content(one_line(str(error))))
            self._problem.display = True
            self.screen.set_focus(line)
        return not self._problem.display
