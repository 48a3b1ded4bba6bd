"""Entries for a plan: its tasks, and a line as each starts and ends."""

from rich.segment import Segment

from jace.agent_core.events.board import BoardSet
from jace.agent_core.events.display import Display
from jace.agent_core.events.plan_text import TaskUpdate, heading, outline, plan_text
from jace.agent_core.events.progress import SIGNS
from jace.agent_core.text import one_line, printable
from jace.agent_core.text.language import tr
from jace.widgets.render.lines import Line, Trim, beside, hang, ink, width_of, wrap_text
from jace.widgets.transcript.entry import INDENT, OPEN_LINES, Drawing, DrawStyle, Entry, arrow, more_line

_UNASKED_TASKS = 12
_UNASKED_LINES = 4


class PlanSet(Entry):
    """The tree of its first tasks; opened, all of them with their descriptions and checks."""

    foldable = True

    def __init__(self, plan: BoardSet) -> None:
        self._plan = plan

    def estimate(self, width: int) -> int:
        return 1 + min(len(self._plan.tasks), _UNASKED_TASKS)

    def source(self) -> str:
        return f"{heading(self._plan)}\n{plan_text(self._plan.tasks, expanded=True)}"

    def draw(self, draw_style: DrawStyle, previous: Drawing | None) -> Drawing:
        palette, muted, branches = draw_style.palette, ink(draw_style.palette.muted), outline(self._plan.tasks)
        shown = branches if self.open else branches[:_UNASKED_TASKS]
        lines: list[Line] = [[arrow(self.open, palette), Segment(heading(self._plan), ink(palette.text, bold=True))]]
        for branch in shown:
            task, after = branch.task, [Segment(f"  {branch.after}".rstrip(), muted)]
            title = [Trim(f"  {branch.stem}", muted), Segment(f"{one_line(task.id)} ", muted)]
            title.append(Segment(one_line(task.title, 400)))
            lines.append(beside(title, after, draw_style.width))
            margin: Line = [Trim(f"  {branch.under}", muted)]
            if self.open and (text := f"{task.description.strip()}\n{task.check and '$ '}{task.check}".strip()):
                lines += hang(wrap_text(text, draw_style.width - width_of(margin), muted), margin, margin)
        if left_out := len(branches) - len(shown):
            lines.append([Trim("  " + tr("and {count:,} more", count=left_out), muted)])
        return Drawing(lines)


class Step(Entry):
    """One line on a task. It opens to the task's result, and by itself to what went wrong."""

    spaced = False
    foldable = True

    def __init__(self, update: TaskUpdate) -> None:
        self._update = update

    def opens_itself(self) -> bool:
        return self._update.troubled

    def estimate(self, width: int) -> int:
        return 1 + (_UNASKED_LINES if self.open and self._update.note else 0)

    def in_full(self) -> Display:
        return Display(verb=self._update.subject, subject=self._update.word, body=self._update.note)

    def source(self) -> str:
        return printable(f"{self._update.subject}  {self._update.word}\n{self._update.note}").strip()

    def draw(self, draw_style: DrawStyle, previous: Drawing | None) -> Drawing:
        update, palette, muted = self._update, draw_style.palette, ink(draw_style.palette.muted)
        sign, tone = SIGNS[update.state]
        if update.state == "running":
            # The line stays after the work has ended, so it must not look like a spinner.
            sign, tone = ("↩", "warning") if update.troubled else ("→", "muted")
        facts = [Segment(f"  {update.word}", muted), Trim(f" · {update.facts}" if update.facts else "", muted)]
        head = [arrow(self.open, palette)] if update.note else [*INDENT]
        head += [Trim(f"{sign} ", ink(getattr(palette, tone))), Segment(update.subject, muted if sign == "→" else None)]
        drawing = Drawing([beside(head, facts, draw_style.width)])
        if self.open and update.note:
            lines = wrap_text(update.note, draw_style.width - 4, ink(palette.text))
            limit = len(lines) if self.peek is not None else OPEN_LINES if self.chosen else _UNASKED_LINES
            if len(lines) > limit + 1:
                lines, drawing.more = (
                    [*lines[:limit], more_line(len(lines) - limit, draw_style.width - 4, palette)],
                    limit + 1,
                )
            drawing.lines += hang(lines, INDENT * 2)
        return drawing
