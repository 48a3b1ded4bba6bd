"""The modal of a choice that the user may also answer in their own words."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup
from textual.content import Content
from textual.widgets import Static

from jace.agent_core.events import QuestionAsked
from jace.agent_core.events.questions import Answer, Choice
from jace.agent_core.text import revealed
from jace.agent_core.text.language import marked, tr
from jace.themes.palette import Palette
from jace.widgets.editor import Editor, clean
from jace.widgets.prose import Prose
from jace.widgets.questions.modal import Details, Hints, QuestionModal
from jace.widgets.textual_fixes import after

# A digit picks only when no other key follows it this soon: "30 days" is an answer of the user's own.
_LONE_DIGIT = 0.35


class OptionRow(HorizontalGroup):
    """A numbered option. A long one wraps beside its number."""

    def __init__(self, number: int, label: str, picked: Callable[[], None]) -> None:
        super().__init__(Static(f"{number}", classes="number"), Static(Content(revealed(label)), classes="label"))
        self._picked = picked

    def on_click(self) -> None:
        self._picked()


class OwnAnswerModal(QuestionModal, can_focus=False):
    """Numbered options above a text box, which has the keyboard."""

    DEFAULT_CSS = """
    OwnAnswerModal {
        OptionRow .number { width: 4; padding-left: 1; color: $primary; text-style: bold; }
        OptionRow .label { width: 1fr; }
        OptionRow.-here { background: $surface; color: $primary; text-style: bold; }
        .question { margin-bottom: 1; }
    }
    """
    KEYS = marked("enter send · ctrl+j new line · esc close")
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss"),
        Binding("up", "move(-1)", priority=True),
        Binding("down", "move(1)", priority=True),
    ]

    def __init__(self, asked: QuestionAsked, choice: Choice, palette: Palette) -> None:
        super().__init__(asked, choice.title, {})
        self.editing = True
        if choice.topic == "commit":
            self.border_keys = marked("enter commit · ctrl+j new line · esc cancel")
        self._choice = choice
        self._rows = [
            OptionRow(number, option.label, partial(self._send, option.value))
            for number, option in enumerate(choice.options, 1)
        ]
        self._cursor = 0
        """The highlighted option. One past the last is the text box, where a digit is only text."""
        hint = tr("Press a digit, or write your own answer") if self._rows else tr("Write your answer")
        self._editor = Editor("" if self._rows else clean(choice.current), hint)

    def compose(self) -> ComposeResult:
        with Details():
            yield Prose(Content(revealed(self._choice.text)), classes="question" if self._rows else "")
            yield from self._rows
        yield self._editor

    def on_mount(self) -> None:
        self._editor.move_cursor(self._editor.document.end)
        self._highlight()

    def hints(self) -> Hints:
        return [("↑↓", tr("choose"))] if self._rows else []

    def take_focus(self) -> None:
        self.screen.set_focus(self._editor, scroll_visible=False)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "move" or (bool(self._rows) and not self._editor.text)

    def action_move(self, step: int) -> None:
        self._cursor = (self._cursor + step) % (len(self._rows) + 1)
        self._highlight()
        for row in self._rows[self._cursor :][:1]:
            row.scroll_visible(animate=False)

    def on_text_area_changed(self) -> None:
        self._highlight()
        if self._picked():
            after(self, _LONE_DIGIT, lambda: self._send(self._picked()))

    def on_editor_submitted(self, event: Editor.Submitted) -> None:
        here = "".join(option.value for option in self._choice.options[self._cursor :][:1])
        self._send(self._picked() or event.text.strip() or here)

    def _picked(self) -> str:
        """The value of the option whose number is all that is typed."""
        text = self._editor.text
        is_digit = len(text) == 1 and text.isdecimal() and 0 < int(text) <= len(self._rows)
        return self._choice.value_of(text) if is_digit and self._cursor < len(self._rows) else ""

    def _highlight(self) -> None:
        for at, row in enumerate(self._rows):
            row.set_class(at == self._cursor and not self._editor.text, "-here")

    def _send(self, text: str) -> None:
        if text:
            self.answer(Answer(choice="yes", text=text))
