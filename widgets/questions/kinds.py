"""The modals for a choice, a confirmation and a form, and the table of the modal for each kind of question."""

from collections.abc import Callable
from typing import Any, ClassVar

from rich.cells import cell_len
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup
from textual.content import Content
from textual.widgets import Input, Static

from jace.agent_core.events import QuestionAsked
from jace.agent_core.events.display import Display
from jace.agent_core.events.forms import Field
from jace.agent_core.events.questions import TAKE_ALL, Answer, Approval, Choice, Confirm, Form, PlanReview, Question
from jace.agent_core.text import one_line, revealed
from jace.agent_core.text.language import local, marked, tr
from jace.themes.palette import Palette
from jace.widgets.key_button import KeyButton
from jace.widgets.picker import Picker
from jace.widgets.plan.review import PlanModal
from jace.widgets.prose import Prose
from jace.widgets.questions.approval import ApprovalModal
from jace.widgets.questions.compare import CompareModal
from jace.widgets.questions.modal import Details, Hints, Preview, QuestionModal
from jace.widgets.questions.own_answer import OwnAnswerModal


class ChoiceModal(QuestionModal, can_focus=False):
    """A question that picks one of many: a model, a session, a turn."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss")]
    ANSWERS_BY_LETTER = False
    KEYS = marked("↑↓ move · enter choose · esc close")

    def __init__(self, asked: QuestionAsked, choice: Choice, palette: Palette) -> None:
        super().__init__(asked, choice.title, {})
        self.editing = True
        self._picker = Picker(choice.options, choice.current or None)

    def compose(self) -> ComposeResult:
        yield self._picker

    def hints(self) -> Hints:
        return []

    def take_focus(self) -> None:
        self._picker.take_focus()

    def page(self, direction: int) -> bool:
        self._picker.action_page(direction)
        return True

    def on_picker_picked(self, message: Picker.Picked) -> None:
        self.answer(Answer(choice="yes", text=message.option.value))


_TITLE_FITS = 64


class ConfirmModal(QuestionModal):
    """A question with the answers yes and no."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss")]

    def __init__(self, asked: QuestionAsked, confirm: Confirm, palette: Palette) -> None:
        # Trust is not given by a habitual Enter.
        enter = {} if confirm.personal else {"enter": "yes"}
        take = {"t": "all"} if confirm.extra else {}
        fits = cell_len(confirm.title) <= _TITLE_FITS
        super().__init__(asked, confirm.title if fits else tr("Confirm"), {"y": "yes", "n": "no", **enter, **take})
        self._text = confirm.text if fits else f"{confirm.title}\n{confirm.text}"
        self._confirm = confirm
        self._palette = palette

    def compose(self) -> ComposeResult:
        extra = self._confirm.extra
        with Details():
            yield from self._part(self._text, self._confirm.displays)
            if extra:
                yield Static(Content.styled(revealed(extra.title), "bold $warning"), classes="heading")
                yield from self._part(extra.text, extra.displays)
        with HorizontalGroup(id="choosing", classes="buttons"):
            yield KeyButton("y", tr("Yes"), main=not self._confirm.personal)
            if extra:
                yield KeyButton("t", tr("Take all"))
            yield KeyButton("n", tr("No"))

    def choose(self, choice: str) -> None:
        if choice == "all":
            self.answer(TAKE_ALL)
        else:
            super().choose(choice)

    def _part(self, text: str, displays: tuple[Display, ...]) -> ComposeResult:
        if text:
            yield Prose(Content(revealed(text)))
        for shown in displays:
            heading = (
                (revealed(f"{tr(shown.verb)} {shown.subject}"), "bold"),
                (f"  {revealed(shown.note)}", "$text-muted"),
            )
            yield Static(Content.assemble(*heading), classes="heading")
            if shown.body:
                yield Preview(shown, self._palette)


class FieldLine(Input):
    """The line of one field. If the field has few values, the side arrows go through them."""

    def __init__(self, field: Field) -> None:
        self.field = field
        self._values = ["yes", "no"] if field.kind == "boolean" else [*field.options] if field.kind != "array" else []
        hint = tr("←→ to choose") if self._values else ""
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
    """A form with a line for each field."""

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
        self._problem = Prose(classes="problem")

    def compose(self) -> ComposeResult:
        with Details():
            yield Prose(Content(revealed(self._text)))
            for line in self._lines:
                field = line.field
                about = " · ".join(
                    filter(None, (tr("required") if field.required else "", field.description, field.hint))
                )
                yield Static(Content.assemble((revealed(field.label), "bold"), (f"  {revealed(about)}", "$text-muted")))
                yield line
        yield self._problem
        with HorizontalGroup(id="choosing", classes="buttons"):
            yield KeyButton("ctrl+s", tr("Send"), main=True)
            yield KeyButton("ctrl+n", tr("Decline"))

    def hints(self) -> Hints:
        return [("esc", tr("close")), ("enter", tr("next"))]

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
            self._problem.update(Content(one_line(local(error))))
            self._problem.display = True
            self.screen.set_focus(line)
        return not self._problem.display


def _choice_modal(asked: QuestionAsked, choice: Choice, palette: Palette) -> QuestionModal:
    kind = OwnAnswerModal if choice.typed else CompareModal if choice.compares else ChoiceModal
    return kind(asked, choice, palette)


MODALS: dict[type[Question], Callable[[QuestionAsked, Any, Palette], QuestionModal]] = {
    Approval: ApprovalModal,
    Choice: _choice_modal,
    Confirm: ConfirmModal,
    Form: FormModal,
    PlanReview: PlanModal,
}
