"""Pick one of many: a model, a session, a turn."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from jace.agent_core.events import QuestionAsked
from jace.agent_core.events.questions import Answer, Choice
from jace.themes.palette import Palette
from jace.widgets.picker import Picker
from jace.widgets.questions.modal import Hints, QuestionModal


class ChoiceModal(QuestionModal, can_focus=False):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss")]
    ANSWERS_BY_LETTER = False
    KEYS = "↑↓ move · enter choose · esc close"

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
