"""May this plan run? Its tasks can be edited, added, deleted and re-linked first."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar, Literal

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup, VerticalGroup
from textual.content import Content
from textual.widgets import Static

from jace.agent_core.events import QuestionAsked
from jace.agent_core.events.questions import Answer, PlanReview
from jace.agent_core.events.tasks import Task
from jace.agent_core.text import count, one_line
from jace.themes.palette import Palette
from jace.widgets.editor import Editor
from jace.widgets.key_button import KeyButton
from jace.widgets.plan.draft import Draft
from jace.widgets.plan.draft_rows import DraftRows
from jace.widgets.plan.form import TaskForm
from jace.widgets.plan.rows import TaskRows
from jace.widgets.questions.modal import Details, Hints, QuestionModal

Stage = Literal["list", "form", "links", "instructions"]

_MOVES = {"up": -1, "down": 1, "tab": 1, "home": -1_000_000, "end": 1_000_000}
_EDITS = {"e": "Edit", "a": "Add", "d": "Delete", "l": "Link", "u": "Undo"}
_CONFIRMS: dict[Stage, str] = {"form": "Save", "links": "Done", "instructions": "Replan"}


class PlanModal(QuestionModal):
    DEFAULT_CSS = """
    PlanModal {
        .lead { max-height: 4; overflow-y: auto; }
        TaskForm { display: none; margin: 1 0; }
        #instructions { display: none; }
        &.-form TaskForm, &.-instructions #instructions { display: block; }
        &.-form Details { display: none; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "back"),
        *(Binding(key, f"move({step})") for key, step in _MOVES.items()),
        Binding("space", "tick"),
        Binding("enter", "confirm"),
    ]

    def __init__(self, asked: QuestionAsked, review: PlanReview, palette: Palette) -> None:
        self._draft = draft = Draft(review)
        self._rows = rows = DraftRows(draft)
        # A binding runs later than a choice, so with quick keys the wrong task would be deleted.
        self._actions: dict[str, Callable[[], object]] = {
            **{key: partial(rows.move, step) for key, step in _MOVES.items()},
            "right": lambda: self._expand_all(True),
            "left": lambda: self._expand_all(False),
            "escape": self.action_back,
            "enter": lambda: self.answer(draft.answer("yes")),
            "ctrl+o": lambda: self._expand_all(not rows.expanded),
            "i": lambda: self._enter("instructions"),
            "e": lambda: self._edit(draft.editable(rows.cursor)),
            "a": lambda: self._edit(draft.blank(after=rows.cursor)),
            "d": self._delete,
            "delete": self._delete,
            "l": self._link,
            "u": draft.undo,
        }
        title = "Run the rest of this plan?" if review.finished else "Run this plan?"
        super().__init__(asked, title, {key: key for key in self._actions})
        self._stage: Stage = "list"
        self._subject = ""
        """The task in the form."""
        self._lead, self._problem = Static(classes="lead"), Static(classes="problem")
        self._form, self._instructions = TaskForm(), Editor()
        self._instructions.id = "instructions"
        self._instructions.border_title = "What should the planner do differently?"
        self._expand, self._escape = KeyButton("ctrl+o", "Expand"), KeyButton("esc", "Cancel")
        self._confirm, self._back = KeyButton("enter", "Save", main=True), KeyButton("esc", "Back")

    def compose(self) -> ComposeResult:
        yield self._lead
        yield Details(self._rows)
        yield from (self._form, self._instructions, self._problem)
        with VerticalGroup(id="choosing"):
            yield HorizontalGroup(*(KeyButton(*edit) for edit in _EDITS.items()), classes="buttons")
            answers = KeyButton("enter", "Run", main=True), KeyButton("i", "Add instructions")
            yield HorizontalGroup(*answers, self._expand, self._escape, classes="buttons")
        with VerticalGroup(id="editing"):
            yield HorizontalGroup(self._confirm, self._back, classes="buttons")

    def on_mount(self) -> None:
        self._update()

    def choose(self, choice: str) -> None:
        self._attempt(self._actions[choice], redraw=choice not in _MOVES)

    def hints(self) -> Hints:
        return [("↑↓", "move")]

    def take_focus(self) -> None:
        if self._stage == "form":
            self._form.take_focus()
        else:
            self.screen.set_focus(self._instructions if self._stage == "instructions" else self)

    def action_move(self, step: int) -> None:
        self._rows.move(step)

    def action_tick(self) -> None:
        if self._rows.linking and self._rows.linking != self._rows.cursor:
            self._attempt(lambda: self._draft.toggle_link(self._rows.linking, self._rows.cursor))

    def action_confirm(self) -> None:
        if self._stage == "form":
            self._attempt(self._save)
        elif self._stage == "instructions":
            self._attempt(self._replan)
        elif self._stage == "links":
            self.action_back()

    def action_back(self) -> None:
        if self.editing:
            self._rows.cursor, self._rows.linking = self._rows.linking or self._rows.cursor, ""
            self._attempt(lambda: self._enter("list"))
        elif self._rows.expanded:
            self._expand_all(False)
        else:
            self.answer(Answer(choice="no"))

    def on_key_button_pressed(self, event: KeyButton.Pressed) -> None:
        if event.key == "esc":
            self.action_back()
        elif self.editing:
            event.prevent_default()
            self.action_confirm()

    def on_editor_submitted(self, event: Editor.Submitted) -> None:
        event.stop()
        self.action_confirm()

    def on_task_rows_clicked(self, event: TaskRows.Clicked) -> None:
        if self._stage == "links":
            self.action_tick()
        elif event.again and self._stage == "list":
            self.choose("e")

    def _attempt(self, change: Callable[[], object], *, redraw: bool = True) -> None:
        problem = ""
        try:
            change()
        except ValueError as error:
            problem = one_line(str(error), 400)
        self._problem.update(Content(problem), layout=bool(problem))
        self._problem.display = bool(problem)
        if redraw:
            self._update()

    def _enter(self, stage: Stage) -> None:
        self.remove_class(f"-{self._stage}").add_class(f"-{stage}")
        self._stage, self.editing = stage, stage != "list"
        self.set_class(self.editing, "-editing")
        self._confirm.set_label(_CONFIRMS.get(stage, ""))
        self._back.display = stage != "links"
        self.take_focus()

    def _expand_all(self, expanded: bool) -> None:
        self._rows.expanded = expanded
        self._update()

    def _edit(self, task: Task) -> None:
        self._subject = task.id
        self._form.load(task)
        self._enter("form")

    def _save(self) -> None:
        self._draft.put(self._form.filled())
        self._rows.cursor = self._subject
        self._enter("list")

    def _delete(self) -> None:
        rows, gone = self._rows, self._rows.cursor
        self._draft.delete(gone)
        rows.move(1)
        if rows.cursor == gone:
            rows.move(-1)

    def _link(self) -> None:
        self._rows.linking = self._draft.editable(self._rows.cursor).id
        self._enter("links")

    def _replan(self) -> None:
        if not (text := self._instructions.text.strip()):
            raise ValueError("Type your instructions, or press Esc to go back.")
        self.answer(self._draft.answer("revise", text))

    def _update(self) -> None:
        self._rows.update()
        self._expand.set_label("Fold" if self._rows.expanded else "Expand")
        self._escape.set_label("Fold" if self._rows.expanded else "Cancel")
        self._lead.update(self._lead_text())

    def _lead_text(self) -> Content:
        if self._stage == "form":
            return _lead(f"Task {self._subject}", "tab next field · ←→ choose · ctrl+j new line")
        if self._stage == "links":
            return _lead(f"What must finish before {self._rows.linking}?", "space or a click ticks")
        review, tasks = self._draft.review, self._draft.tasks
        checks = sum(bool(task.check) for task in tasks)
        facts = (count(len(tasks), "task"), checks and count(checks, "check"), self._draft.edited and "edited")
        lead = _lead(one_line(review.goal, 120), " · ".join(fact for fact in facts if fact))
        return lead + Content.styled(f"\n{one_line(review.reason, 600)}", "$warning") if review.reason else lead


def _lead(text: str, aside: str) -> Content:
    return Content.assemble((one_line(text), "bold"), (f"  {aside}", "$text-muted"))
