"""The tasks of a plan under review."""

from dataclasses import replace
from functools import lru_cache

from textual.content import Content

from jace.agent_core.events.plan_text import Branch, outline, traits
from jace.agent_core.text import revealed
from jace.widgets.fitting import spread
from jace.widgets.plan.draft import Draft
from jace.widgets.plan.rows import MUTED, TaskRows, label, sign
from jace.widgets.render.lines import text_of, wrap_text


class DraftRows(TaskRows):
    """Checks and dependencies always show whole. Descriptions show when it is expanded."""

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
            flat = {branch.task.id: replace(branch, under="    ") for branch in outline(self._draft.tasks, levels=0)}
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
        beside = bool(branch.after) and head.cell_length + len(branch.after) + len(facts) + 6 <= width
        facts = f"{branch.after} · {facts}" if beside else facts
        lines = [spread(head, Content.styled(facts, MUTED), width)]
        cut = head.cell_length + len(facts) >= width
        details = (
            ("", task.title * (self.expanded and cut), ""),
            ("", branch.after * (not beside), MUTED),
            ("", task.description.strip() * self.expanded, MUTED),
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
