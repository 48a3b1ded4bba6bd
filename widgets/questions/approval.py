"""The question whether a tool call may run."""

from typing import ClassVar

from msgspec.structs import replace
from rich.cells import cell_len
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup, VerticalGroup
from textual.content import Content
from textual.widgets import Static

from jace.agent_core.events import QuestionAsked
from jace.agent_core.events.questions import Answer, Approval, Scope
from jace.agent_core.text import count, revealed
from jace.themes.palette import Palette
from jace.widgets.editor import Editor
from jace.widgets.key_button import KeyButton
from jace.widgets.questions import arguments
from jace.widgets.questions.modal import Details, Hints, Preview, QuestionModal

_CHOICES = {"y": "yes", "t": "all", "a": "always", "n": "no", "s": "skip", "m": "modify"}
_LABELS = {"y": "Approve", "t": "Take all", "a": "Approve all", "n": "Reject", "s": "Skip", "m": "Modify"}
_RISKS = {"safe": ("safe", "$success"), "medium": ("medium risk", "$warning"), "high": ("high risk", "bold $error")}
_SCOPES: dict[Scope, str] = {"session": "this session", "project": "this project", "user": "all your projects"}
_PATH_IN_TITLE = 40
_ROW_OF_BUTTONS = 60


class ApprovalModal(QuestionModal):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "back"), Binding("tab", "next_scope")]

    def __init__(self, asked: QuestionAsked, approval: Approval, palette: Palette) -> None:
        shown = approval.display
        self._command = arguments.command_of(approval)
        subject = revealed(shown.subject)
        # A title is cut to fit, and what the user approves must not be.
        self._subject = "" if cell_len(subject) <= _PATH_IN_TITLE and "\n" not in subject else subject
        short = _start_of(subject) if shown.verb == "Call" else ""
        if shown.files:
            # Each file's name heads its diff.
            subject, self._subject = count(len(shown.files), "file"), ""
        name = "a command" if self._command is not None else short if self._subject else subject
        offered = {"always": approval.rules, "all": shown.take_all}
        choices = {key: choice for key, choice in _CHOICES.items() if offered.get(choice, True)}
        super().__init__(asked, f"{shown.verb} {name}".strip() + "?", {**choices, "enter": "yes"})
        self._approval = approval
        self._palette = palette
        self._modifying = False
        self._editor = Editor()
        self._scope: Scope = "session"
        self._rules = Static(self._rules_text(), classes="rules")
        self.add_class(f"-{approval.risk}")

    def compose(self) -> ComposeResult:
        approval = self._approval
        facts = "".join(f" · {revealed(fact)}" for fact in (approval.display.note, approval.reason) if fact)
        yield Static(Content.assemble(_RISKS[approval.risk], facts), classes="facts")
        yield Details(*self._details())
        with VerticalGroup(id="choosing"):
            if approval.rules:
                yield HorizontalGroup(self._rules, KeyButton("tab", "Scope"), classes="extra")
            with HorizontalGroup(id="answers", classes="buttons"):
                for key, label in _LABELS.items():
                    if key in self.choices:
                        yield KeyButton(key, label, main=key == "y").set_class(key not in "yn", "extra")
        with VerticalGroup(id="editing"):
            yield self._editor
            yield Static(classes="problem")
            with HorizontalGroup(classes="buttons"):
                yield KeyButton("enter", "Send", main=True)
                yield KeyButton("esc", "Back")

    def choose(self, choice: str) -> None:
        if choice == "no":
            self._edit("Tell the model why, or what to do instead (optional)", "", "Reject", modifying=False)
        elif choice == "modify":
            title = "Arguments, as JSON" if self._command is None else "Command"
            self._edit(f"{title} (ctrl+j for a new line)", arguments.as_text(self._approval), "Run", modifying=True)
        elif choice == "all":
            self.answer(Answer(choice="modify", data=self._approval.display.take_all))
        elif choice != "always":
            super().choose(choice)
        elif self.cramped:
            self.notify("Enlarge the window to see the rules.")
        else:
            self.answer(Answer(choice=choice, scope=self._scope))

    def on_resize(self) -> None:
        row = _ROW_OF_BUTTONS + (len(" t Take all  ") if "t" in self.choices else 0)
        self.query_one("#answers").set_class(self.size.width < row, "-stacked")

    def hints(self) -> Hints:
        return [("esc", "stop"), ("↑↓", "scroll")]

    def take_focus(self) -> None:
        self.screen.set_focus(self._editor if self.editing else self)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "back" or self.editing

    def action_next_scope(self) -> None:
        if not self.editing:
            scopes = list(_SCOPES)
            self._scope = scopes[(scopes.index(self._scope) + 1) % len(scopes)]
            self._rules.update(self._rules_text())

    def action_back(self) -> None:
        self.editing = False
        self.remove_class("-editing", "-modifying")
        self.take_focus()

    def on_key_button_pressed(self, event: KeyButton.Pressed) -> None:
        actions = {"enter": self._editor.submit, "esc": self.action_back, "tab": self.action_next_scope}
        if event.key in actions:
            event.prevent_default()
            actions[event.key]()

    def on_editor_submitted(self, event: Editor.Submitted) -> None:
        if not self._modifying:
            self.answer(Answer(choice="no", text=event.text.strip()))
            return
        try:
            self.answer(Answer(choice="modify", data=arguments.from_text(self._approval, event.text)))
        except ValueError as error:
            self._complain(str(error))

    def _rules_text(self) -> Content:
        rules = revealed(", ".join(self._approval.rules))
        return Content.assemble(
            "Approve all allows ", (rules, "$foreground"), " in ", (_SCOPES[self._scope], "$primary")
        )

    def _details(self) -> ComposeResult:
        shown = self._approval.display
        if self._command is not None:
            yield Preview(replace(shown, body=self._command), self._palette)
            return
        if self._subject:
            yield Static(Content.styled(self._subject, "bold"))
        yield Preview(shown, self._palette) if shown.body else Static(Content(arguments.as_text(self._approval)))

    def _edit(self, title: str, text: str, verb: str, *, modifying: bool) -> None:
        self.editing, self._modifying = True, modifying
        self.add_class("-editing").set_class(modifying, "-modifying")
        self._editor.border_title = Content(title)
        self._editor.load_text(text)
        self._editor.move_cursor(self._editor.document.end)
        self.query_one("#editing .-main", KeyButton).set_label(verb)
        self._complain("")
        self.take_focus()

    def _complain(self, problem: str) -> None:
        line = self.query_one(".problem", Static)
        line.update(Content(problem))
        line.display = bool(problem)


def _start_of(subject: str) -> str:
    """Of a call, the tool's name without its arguments."""
    name, called, _ = subject.partition("(")
    return name if called and cell_len(name) <= _PATH_IN_TITLE and "\n" not in name else ""
