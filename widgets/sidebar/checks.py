"""The sidebar's panel for the checks."""

from textual.content import Content

from jace.agent_core.events import CheckStatus, Event
from jace.agent_core.events.checks import CheckBoard, CheckRow
from jace.agent_core.text import local_some, one_line
from jace.agent_core.text.language import marked, tr
from jace.widgets.fitting import spread
from jace.widgets.plan.rows import MUTED
from jace.widgets.sidebar.panel import LISTED, Panel

_CHECK_SIGNS: dict[CheckStatus, tuple[str, str]] = {
    "passed": ("✓", "$success"),
    "failed": ("✗", "$error"),
    "stale": ("◌", "$warning"),
    "not_run": ("·", "$text-muted"),
}
_WORST_FIRST: tuple[CheckStatus, ...] = ("failed", "stale", "not_run", "passed")


class ChecksPanel(Panel):
    """How each check stands against the files as they now are."""

    NAME, COMMAND = marked("Checks"), "/verify"

    def __init__(self, key: str) -> None:
        super().__init__(key)
        self._board = CheckBoard()

    def take(self, event: Event) -> bool:
        return self._board.apply(event)

    @property
    def has_data(self) -> bool:
        return bool(self._board.rows or self._board.weakened)

    @property
    def opener(self) -> tuple[str, str]:
        return "panel", "checks"

    def in_full(self) -> Content:
        """Each check with its command, and how the tests were weakened."""
        lines = []
        for row in self._board.rows.values():
            lines.append(Content.assemble(_CHECK_SIGNS[row.status], " ", one_line(row.text.local, 1000)))
            lines.append(Content.styled(f"  $ {one_line(row.command, 1000)}", MUTED))
        if how := self._board.weakened:
            weakened = tr("Tests were weakened: {how}.", how=local_some(how, LISTED))
            lines.append(Content.styled(f"! {one_line(weakened, 2000)}", "$warning"))
        return Content("\n").join(lines)

    def summary(self) -> Content:
        rows = self._board.rows.values()
        return Content(f"{sum(row.status == 'passed' for row in rows)}/{len(rows)}" if rows else "")

    def lines(self, width: int) -> list[Content]:
        lines = [line for row in self._board.rows.values() for line in self._row(row, width)]
        if self._board.weakened:
            lines.append(Content.styled(f"! {tr('Tests were weakened')}", "$warning"))
        return [line.truncate(width, ellipsis=True) for line in lines]

    def in_short(self) -> Content:
        rows = self._board.rows.values()
        worst = min(rows, key=lambda row: _WORST_FIRST.index(row.status), default=None)
        if self._board.weakened and not (worst and worst.status == "failed"):
            return Content.styled(f"! {tr('Tests were weakened')}", "$warning")
        if worst is None:
            return Content()
        sign, colour = _CHECK_SIGNS[worst.status]
        words = {"stale": tr("checks stale"), "not_run": tr("checks not run")}
        if len(rows) > 1:
            words["passed"] = tr("all {n} checks" if self._board.is_whole else "{n} checks so far", n=len(rows))
        return Content.styled(f"{sign} {words.get(worst.status) or one_line(worst.name, 20)}", colour)

    def _row(self, row: CheckRow, width: int) -> list[Content]:
        head = Content.assemble(_CHECK_SIGNS[row.status], " ", one_line(row.name))
        note = one_line(row.note) or {"stale": tr("stale"), "not_run": tr("not run")}.get(row.status, "")
        if head.cell_length + (beside := Content.styled(note, MUTED)).cell_length < width:
            return [spread(head, beside, width)]
        return [head, *(Content.styled(f"  {part}", MUTED) for part in note.split("; ") if part)]
