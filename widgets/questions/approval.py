"""The question whether a tool call may run, or several of one reply."""

from dataclasses import dataclass
from typing import ClassVar

from msgspec.structs import replace
from rich.cells import cell_len
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup, VerticalGroup
from textual.content import Content
from textual.message import Message
from textual.widgets import Static

from jace.agent_core.events import QuestionAsked
from jace.agent_core.events.questions import Answer, Approval, Scope
from jace.agent_core.text import revealed
from jace.agent_core.text.language import local, marked, plural, tr
from jace.themes.palette import Palette
from jace.widgets.editor import Editor
from jace.widgets.key_button import KeyButton
from jace.widgets.prose import Prose
from jace.widgets.questions import arguments, wording
from jace.widgets.questions.modal import Details, Hints, Preview, QuestionModal

_CHOICES = {"y": "yes", "t": "all", "a": "always", "n": "no", "s": "skip", "m": "modify", "b": "sandbox"}
_LABELS = {
    "y": marked("Approve"),
    "t": marked("Take all"),
    "a": marked("Always"),
    "n": marked("Reject"),
    "s": marked("Skip"),
    "m": marked("Modify"),
}
_LABELS_FOR_SEVERAL = {**_LABELS, "m": marked("Modify 1")}
_RISK_STYLES = {"safe": "$success", "medium": "$warning", "high": "bold $error"}
_SCOPES: dict[Scope, str] = {
    "session": marked("this session"),
    "project": marked("this project"),
    "user": marked("all your projects"),
}
_ALWAYS = marked("Always allows {rules} in {scope}")
_SANDBOX_OFFER = marked("Stop asking in this project, and run commands in a sandbox")
_PATH_IN_TITLE = 40
_ROW_OF_BUTTONS = 60


class CallHeading(Static):
    """The first line of one of several calls. Its digit or a click leaves the call out, or takes it in again."""

    ALLOW_SELECT = False

    @dataclass
    class Clicked(Message):
        number: int

    def __init__(self, number: int, call: Approval) -> None:
        super().__init__()
        self.number, self.call = number, call
        self.tick(True)

    def tick(self, ticked: bool) -> None:
        self.ticked = ticked
        shown, command = self.call.display, arguments.command_of(self.call)
        box = (f"[x] {self.number} ", "bold $primary") if ticked else (f"[ ] {self.number} ", "bold $error")
        title = revealed(f"{tr(shown.verb)} {shown.subject if command is None else command}")
        note = f"  {revealed(shown.note)}" if shown.note else ""
        self.update(Content.assemble(box, (title, "bold" if ticked else "strike $text-muted"), (note, "$text-muted")))

    def on_click(self) -> None:
        self.post_message(self.Clicked(self.number))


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
            subject, self._subject = plural("{n} file", "{n} files", len(shown.files)), ""
        name = None if self._command is not None else short if self._subject else subject
        title = tr(wording.LEAVES_SANDBOX) if approval.leaves_sandbox else wording.title_of(shown.verb, name)
        several = approval.calls if approval.following else ()
        self._headings = [CallHeading(number, call) for number, call in enumerate(several, 1)]
        offered = {
            "always": wording.rules_of(approval.calls),
            "all": shown.take_all,
            "sandbox": approval.offers_sandbox,
        }
        choices = {key: choice for key, choice in _CHOICES.items() if offered.get(choice, True)}
        choices |= {str(heading.number): str(heading.number) for heading in self._headings}
        # The sandbox is not left by a habitual Enter.
        choices |= {} if approval.leaves_sandbox else {"enter": "yes"}
        super().__init__(asked, wording.title_of_several(approval) if several else title, choices)
        self._approval = approval
        self._editable = arguments.Editable(approval)
        self._palette = palette
        self._modifying = False
        self._editor = Editor()
        self._scope: Scope = "session"
        self._rules = Prose(self._rules_text(), classes="rules")
        self._facts = Prose(self._facts_text(), classes="facts")
        self.set_class(any(call.risk == "high" for call in approval.calls), "-high")

    def compose(self) -> ComposeResult:
        yield self._facts
        yield Details(*(self._each_call() if self._headings else self._details()))
        with VerticalGroup(id="choosing"):
            with HorizontalGroup(id="answers", classes="buttons"):
                for key, label in (_LABELS_FOR_SEVERAL if self._headings else _LABELS).items():
                    if key in self.choices:
                        main = key == "y" and "enter" in self.choices
                        yield KeyButton(key, tr(label), main=main).set_class(key not in "yn", "extra")
            if "a" in self.choices:
                yield HorizontalGroup(KeyButton("tab", tr("Scope")), self._rules, classes="extra")
            if "b" in self.choices:
                offer = Static(Content(tr(_SANDBOX_OFFER)), classes="rules")
                yield HorizontalGroup(KeyButton("b", tr("Sandbox")), offer, classes="extra")
        with VerticalGroup(id="editing"):
            yield self._editor
            yield Prose(classes="problem")
            with HorizontalGroup(classes="buttons"):
                yield KeyButton("enter", tr("Send"), main=True)
                yield KeyButton("esc", tr("Back"))

    def choose(self, choice: str) -> None:
        if choice.isdigit():
            heading = self._headings[int(choice) - 1]
            heading.tick(not heading.ticked)
            self._rules.update(self._rules_text())
            self._facts.update(self._facts_text())
        elif choice == "no":
            self._edit(tr("Tell the model why, or what to do instead (optional)"), "", tr("Reject"), modifying=False)
        elif choice == "modify":
            self._edit(self._editable.label, self._editable.text, tr("Run"), modifying=True)
        elif choice == "all":
            self.answer(Answer(choice="modify", data=self._approval.display.take_all))
        elif choice in ("always", "sandbox") and self.cramped:
            self.notify(tr("Enlarge the window to see the rules."))
        else:
            self.answer(self._approval.for_all(Answer(choice=choice, scope=self._scope), self._refused))

    def only_marks(self, key: str) -> bool:
        return key.isdigit()

    @property
    def _refused(self) -> list[str]:
        return [heading.call.call_id for heading in self._headings if not heading.ticked]

    def on_call_heading_clicked(self, event: CallHeading.Clicked) -> None:
        if not self.editing:
            self.choose(str(event.number))

    def on_resize(self) -> None:
        row = _ROW_OF_BUTTONS + (cell_len(f" t {tr(_LABELS['t'])}  ") if "t" in self.choices else 0)
        self.query_one("#answers").set_class(self.size.width < row, "-stacked")

    def hints(self) -> Hints:
        refusals = [] if self.editing else [("n", tr("reject and say why")), ("s", tr("skip and go on"))]
        return [("esc", tr("stop")), ("↑↓", tr("scroll")), *refusals]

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
            self.answer(self._approval.for_all(Answer(choice="no", text=event.text.strip())))
            return
        try:
            self.answer(self._approval.modified(self._editable.read(event.text), self._refused))
        except ValueError as error:
            self._complain(local(error))

    def _rules_text(self) -> Content:
        written = wording.rules_of(self._approval.calls, self._refused)
        rules = revealed(", ".join(tr("all file edits") if rule == "edit_file(**)" else rule for rule in written))
        where = tr(_SCOPES[self._scope])
        text = Content(tr(_ALWAYS, rules=rules, scope=where) if rules else "")
        at, scope = text.plain.find(rules), text.plain.rfind(where)
        return text.stylize("$foreground", at, at + len(rules)).stylize("$primary", scope, scope + len(where))

    def _facts_text(self) -> Content:
        if not self._headings:
            return _risk_line(self._approval, self._approval.display.note)
        calls = enumerate(self._approval.calls, 1)
        high = ", ".join(f"#{number}" for number, call in calls if call.risk == "high")
        left_out = ", ".join(f"#{heading.number}" for heading in self._headings if not heading.ticked)
        parts = (
            Content.styled(tr("High risk: {calls}.", calls=high), _RISK_STYLES["high"]) if high else None,
            Content.styled(tr("To be rejected: {calls}.", calls=left_out), "$warning") if left_out else None,
            Content(tr("Press a number to reject that call alone.")),
        )
        return Content(" ").join(part for part in parts if part)

    def _each_call(self) -> ComposeResult:
        """The list comes before the diffs, so that a long diff cannot push a command out of sight."""
        for heading in self._headings:
            yield heading
            if heading.call.reason or heading.call.risk == "high":
                yield Prose(_risk_line(heading.call), classes="why")
        for number, call in enumerate(self._approval.calls, 1):
            if arguments.command_of(call) is None:
                shown = call.display
                yield Static(Content.styled(revealed(f"#{number} {shown.subject}"), "bold"), classes="heading")
                yield Preview(shown, self._palette) if shown.body else Static(Content(arguments.as_json(call)))

    def _details(self) -> ComposeResult:
        shown = self._approval.display
        if self._command is not None:
            yield Preview(replace(shown, body=self._command), self._palette)
            return
        if self._subject:
            yield Static(Content.styled(self._subject, "bold"))
        yield Preview(shown, self._palette) if shown.body else Static(Content(arguments.as_json(self._approval)))

    def _edit(self, title: str, text: str, verb: str, *, modifying: bool) -> None:
        self.editing, self._modifying = True, modifying
        self.add_class("-editing").set_class(modifying, "-modifying")
        self._editor.border_title = Content(title)
        self._editor.border_subtitle = Content(tr("ctrl+j for a new line")) if modifying else None
        self._editor.load_text(text)
        self._editor.move_cursor(self._editor.document.end)
        self.query_one("#editing .-main", KeyButton).set_label(verb)
        self._complain("")
        self.take_focus()

    def _complain(self, problem: str) -> None:
        line = self.query_one(".problem", Static)
        line.update(Content(problem))
        line.display = bool(problem)


def _risk_line(call: Approval, note: str = "") -> Content:
    facts = "".join(f" · {revealed(fact)}" for fact in (note, call.reason) if fact)
    return Content.assemble((tr(wording.RISKS[call.risk]), _RISK_STYLES[call.risk]), facts)


def _start_of(subject: str) -> str:
    """Of a call, the tool's name without its arguments."""
    name, called, _ = subject.partition("(")
    return name if called and cell_len(name) <= _PATH_IN_TITLE and "\n" not in name else ""
