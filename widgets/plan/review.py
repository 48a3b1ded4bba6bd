"""The question whether a plan may run. Its tasks can be edited, added, deleted and re-linked first."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import ClassVar, Literal, get_args

from msgspec import structs
from msgspec.structs import replace
from rich.cells import cell_len
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup, VerticalGroup
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from jace.agent_core.events import QuestionAsked
from jace.agent_core.events.plan_text import Branch, outline, traits
from jace.agent_core.events.questions import Answer, PlanReview
from jace.agent_core.events.tasks import Task, TaskType
from jace.agent_core.text import one_line, revealed
from jace.agent_core.text.language import local, marked, plural, tr
from jace.themes.palette import Palette
from jace.widgets.editor import Editor
from jace.widgets.fitting import spread
from jace.widgets.key_button import KeyButton
from jace.widgets.plan.draft import Draft
from jace.widgets.plan.remarks import Remarks
from jace.widgets.plan.rows import MUTED, TaskRows, label, sign
from jace.widgets.questions.modal import Details, Hints, QuestionModal
from jace.widgets.render.lines import text_of, wrap_text


class DraftRows(TaskRows):
    """The tasks under review. Checks and dependencies always show whole, and descriptions when expanded."""

    def __init__(self, draft: Draft) -> None:
        super().__init__()
        self.expanded = False
        self.linking = ""
        """The task whose dependencies are being ticked."""
        self._draft = draft
        self._branches = outline(draft.tasks)
        # Layout asks for two widths in turn: with the scroll bar and without.
        self._laid_out = lru_cache(maxsize=2)(self._lay_out)
        ids = [branch.task.id for branch in self._branches]
        self.cursor = next((name for name in ids if name not in draft.review.finished), "")

    def update(self) -> None:
        if self.linking:
            # Rows that moved with each tick would slip from under the pointer.
            flat = {
                branch.task.id: structs.replace(branch, under="    ") for branch in outline(self._draft.tasks, levels=0)
            }
            self._branches = [flat[branch.task.id] for branch in self._branches]
        else:
            self._branches = outline(self._draft.tasks)
        self._laid_out.cache_clear()
        self.move(0)
        self.refresh(layout=True)
        self.call_after_refresh(self.reveal)

    def owners(self, width: int) -> list[str]:
        return self._laid_out(width)[0]

    def line(self, y: int, width: int) -> Content:
        return self._laid_out(width)[1][y]

    def _lay_out(self, width: int) -> tuple[list[str], list[Content]]:
        lines = [(each.task.id, line) for each in self._branches for line in self._block(each, max(width, 24))]
        return [owner for owner, _ in lines], [line for _, line in lines]

    def _block(self, branch: Branch, width: int) -> list[Content]:
        task = branch.task
        head, facts = label(branch, self._mark(task.id)), traits(task)
        beside = bool(branch.after) and head.cell_length + cell_len(branch.after + facts) + 6 <= width
        facts = f"{branch.after} · {facts}" if beside else facts
        lines = [spread(head, Content.styled(facts, MUTED), width)]
        cut = head.cell_length + cell_len(facts) >= width
        details = (
            ("", task.title if self.expanded and cut else "", ""),
            ("", "" if beside else branch.after, MUTED),
            ("", task.description.strip() if self.expanded else "", MUTED),
            ("$ ", task.check, "$warning"),
        )
        for lead, text, style in details:
            rows = wrap_text(revealed(text), width - len(branch.under + lead), None) if text else []
            for at, row in enumerate(rows):
                margin = branch.under + (" " * len(lead) if at else lead)
                lines.append(Content.assemble((margin, MUTED), (text_of(row), style)))
        return lines

    def _mark(self, task_id: str) -> Content:
        if not self.linking:
            return sign("done" if task_id in self._draft.review.finished else "pending")
        if task_id == self.linking:
            return Content.styled(" → ", "bold $primary")
        ticked = task_id in self._draft.editable(self.linking).depends_on
        return Content.styled("[x]", "bold $primary") if ticked else Content.styled("[ ]", MUTED)


_TYPES: tuple[TaskType, ...] = get_args(TaskType)


class OneOf(Widget, can_focus=True):
    """A few words in a row, one of which is chosen."""

    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("left", "step(-1)"), Binding("right,space", "step(1)")]

    def __init__(self, words: Sequence[str]) -> None:
        super().__init__()
        self.chosen = 0
        self._words = [f" {word} " for word in words]

    def choose(self, index: int) -> None:
        self.chosen = index % len(self._words)
        self.refresh()

    def render(self) -> Content:
        styles = {self.chosen: "$primary reverse"}
        return Content.assemble(*((word, styles.get(at, "$text-muted")) for at, word in enumerate(self._words)))

    def action_step(self, step: int) -> None:
        self.choose(self.chosen + step)

    def on_click(self, event: events.Click) -> None:
        cells = [at for at, word in enumerate(self._words) for _ in range(cell_len(word))]
        if event.x < len(cells):
            self.choose(cells[event.x])


class TaskForm(VerticalGroup):
    """The fields of one task, to edit in place."""

    DEFAULT_CSS = """
    TaskForm {
        .name { width: 13; color: $text-muted; }
        HorizontalGroup:focus-within > .name { color: $primary; text-style: bold; }
        OneOf { width: 1fr; height: 1; pointer: pointer; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("tab,down", "step(1)"),
        Binding("shift+tab,up", "step(-1)"),
        Binding("enter", "submit"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._title, self._description = Editor(), Editor(placeholder=tr("What its worker is told"))
        self._check = Editor(placeholder=tr("A command that must pass, if any"))
        self._type, self._worktree = OneOf([tr(name) for name in _TYPES]), OneOf((tr("no"), tr("yes")))
        self._fields: dict[str, Widget] = {
            tr("Title"): self._title,
            tr("Description"): self._description,
            tr("Check"): self._check,
            tr("Type"): self._type,
            tr("Worktree"): self._worktree,
        }
        self._loaded = Task(id="", title="")

    def compose(self) -> ComposeResult:
        for name, field in self._fields.items():
            yield HorizontalGroup(Static(name, classes="name"), field)

    def load(self, task: Task) -> None:
        self._loaded = task
        for editor, text in (
            (self._title, task.title),
            (self._description, task.description),
            (self._check, task.check),
        ):
            editor.load_text(revealed(text))
            editor.move_cursor(editor.document.end)
        self._type.choose(_TYPES.index(task.type))
        self._worktree.choose(task.worktree)

    def filled(self) -> Task:
        return replace(
            self._loaded,
            title=" ".join(self._title.text.split()),
            description=self._description.text.strip(),
            check=self._check.text.strip(),
            type=_TYPES[self._type.chosen],
            worktree=bool(self._worktree.chosen),
        )

    def take_focus(self) -> None:
        if self.screen.focused not in self._fields.values():
            self.screen.set_focus(self._title)

    def action_step(self, step: int) -> None:
        fields = list(self._fields.values())
        at = next((at for at, field in enumerate(fields) if field is self.screen.focused), 0)
        self.screen.set_focus(fields[(at + step) % len(fields)])

    def action_submit(self) -> None:
        self._title.submit()


Stage = Literal["list", "form", "links", "instructions"]

_MOVES = {"up": -1, "down": 1, "tab": 1, "home": -1_000_000, "end": 1_000_000}
_EDITS = {"e": marked("Edit"), "a": marked("Add"), "d": marked("Delete"), "l": marked("Link"), "u": marked("Undo")}
_CONFIRMS: dict[Stage, str] = {"form": marked("Save"), "links": marked("Done"), "instructions": marked("Replan")}


class PlanModal(QuestionModal):
    DEFAULT_CSS = """
    PlanModal {
        Remarks { height: auto; color: $warning; text-wrap: nowrap; }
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
        title = tr("Run the rest of this plan?") if review.finished else tr("Run this plan?")
        super().__init__(asked, title, {key: key for key in self._actions})
        self._stage: Stage = "list"
        self._remarks = Remarks(review.reason, review.remarks, palette)
        self._subject = ""
        """The task in the form."""
        self._lead, self._problem = Static(classes="lead"), Static(classes="problem")
        self._form, self._instructions = TaskForm(), Editor()
        self._instructions.id = "instructions"
        self._instructions.border_title = tr("What should the planner do differently?")
        self._expand, self._escape = KeyButton("ctrl+o", tr("Expand")), KeyButton("esc", tr("Cancel"))
        self._confirm, self._back = KeyButton("enter", tr("Save"), main=True), KeyButton("esc", tr("Back"))

    def compose(self) -> ComposeResult:
        yield self._lead
        yield Details(self._remarks, self._rows)
        yield from (self._form, self._instructions, self._problem)
        with VerticalGroup(id="choosing"):
            yield HorizontalGroup(*(KeyButton(key, tr(name)) for key, name in _EDITS.items()), classes="buttons")
            answers = KeyButton("enter", tr("Run"), main=True), KeyButton("i", tr("Add instructions"))
            yield HorizontalGroup(*answers, self._expand, self._escape, classes="buttons")
        with VerticalGroup(id="editing"):
            yield HorizontalGroup(self._confirm, self._back, classes="buttons")

    def on_mount(self) -> None:
        self._update()

    def choose(self, choice: str) -> None:
        self._attempt(self._actions[choice], redraw=choice not in _MOVES)

    def hints(self) -> Hints:
        return [("↑↓", tr("move"))]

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
            problem = one_line(local(error), 400)
        self._problem.update(Content(problem), layout=bool(problem))
        self._problem.display = bool(problem)
        if redraw:
            self._update()

    def _enter(self, stage: Stage) -> None:
        self.remove_class(f"-{self._stage}").add_class(f"-{stage}")
        self._stage, self.editing = stage, stage != "list"
        self.set_class(self.editing, "-editing")
        self._confirm.set_label(tr(_CONFIRMS.get(stage, "")))
        self._back.display = stage != "links"
        self.take_focus()

    def _expand_all(self, expanded: bool) -> None:
        self._rows.expanded = self._remarks.expanded = expanded
        self._update()
        if self._remarks.is_long:
            self._rows.call_after_refresh(self._remarks.scroll_visible, animate=False, top=True)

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
            raise ValueError(tr("Type your instructions, or press Esc to go back."))
        self.answer(self._draft.answer("revise", text))

    def _update(self) -> None:
        self._rows.update()
        self._expand.set_label(tr("Fold") if self._rows.expanded else tr("Expand"))
        self._escape.set_label(tr("Fold") if self._rows.expanded else tr("Cancel"))
        self._lead.update(self._lead_text())

    def _lead_text(self) -> Content:
        if self._stage == "form":
            return _lead(tr("Task {task}", task=self._subject), tr("tab next field · ←→ choose · ctrl+j new line"))
        if self._stage == "links":
            return _lead(tr("What must finish before {task}?", task=self._rows.linking), tr("space or a click ticks"))
        review, tasks = self._draft.review, self._draft.tasks
        checks = sum(bool(task.check) for task in tasks)
        facts = (
            plural("{n} task", "{n} tasks", len(tasks)),
            checks and plural("{n} check", "{n} checks", checks),
            self._draft.edited and tr("edited"),
        )
        return _lead(one_line(review.goal, 120), " · ".join(fact for fact in facts if fact))


def _lead(text: str, aside: str) -> Content:
    return Content.assemble((one_line(text), "bold"), (f"  {aside}", "$text-muted"))
