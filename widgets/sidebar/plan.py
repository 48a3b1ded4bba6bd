"""The sidebar's panel for the plan or to-do list."""

from rich.cells import cell_len
from textual import events
from textual.content import Content
from textual.timer import Timer

from jace.agent_core.events import Event
from jace.agent_core.events.board import Board
from jace.agent_core.events.plan_text import Branch
from jace.agent_core.events.progress import Progress, figures, has_clock, kind_of, progress_text
from jace.agent_core.events.tasks import ACTIVE, FINISHED
from jace.agent_core.text.language import marked, tr
from jace.widgets.fitting import spread
from jace.widgets.plan.rows import MUTED, Layout, label, sign
from jace.widgets.sidebar.panel import Panel
from jace.widgets.textual_fixes import after

_FEWEST_TASKS = 5


class PlanPanel(Panel):
    """The plan or to-do list. A long one shows the part being worked on. A click opens the tree at that task."""

    NAME, COMMAND, KEY = marked("Plan"), "/tree", "sidebar.plan"

    def __init__(self, key: str) -> None:
        super().__init__(key)
        self._progress, self._layout = Progress(), Layout(levels=2)
        self._owners: list[str] = []
        self._tick: Timer | None = None

    def take(self, event: Event) -> bool:
        return self._progress.apply(event)

    @property
    def has_data(self) -> bool:
        board = self._progress.boards.current
        return bool(board and board.nodes)

    @property
    def heading(self) -> str:
        return kind_of(self._board)

    def summary(self) -> Content:
        return Content(progress_text(self._board))

    def lines(self, width: int) -> list[Content]:
        board = self._board
        self._layout.follow(board)
        branches, shown = self._layout.branches, self._in_view()
        rows = [(branches[at].task.id, line) for at in shown for line in self._block(branches[at], width)]
        if left_out := len(branches) - len(shown):
            rows.append(("", Content.styled("  " + tr("and {count:,} more", count=left_out), MUTED)))
        self._owners = ["", *(owner for owner, _ in rows)]
        # Asked for only by a drawing, so a panel that is folded away has no timer either.
        if self._tick is None and has_clock(board):
            self._tick = after(self, 1, self._move_clocks)
        return [line for _, line in rows]

    async def on_click(self, event: events.Click | None = None) -> None:
        if event and any(owner := self._owners[event.y : event.y + 1]):
            event.prevent_default()
            await self.open("command", f"{self.COMMAND} {owner[0]}")

    @property
    def _board(self) -> Board:
        board = self._progress.boards.current
        assert board is not None
        return board

    def _in_view(self) -> range:
        states = [self._board.nodes[branch.task.id].state for branch in self._layout.branches]
        room = max(_FEWEST_TASKS, self.screen.size.height // 4)
        active = (at for at, state in enumerate(states) if state in ACTIVE)
        at = next(active, next((at for at, state in enumerate(states) if state not in FINISHED), 0))
        first = max(0, min(at - 1, len(states) - room))
        return range(first, min(len(states), first + room))

    def _block(self, branch: Branch, width: int) -> list[Content]:
        node = self._board.nodes[branch.task.id]
        head, facts = label(branch, sign(node.state)), " ".join(filter(None, figures(self._board, node)))
        after = branch.after
        if not facts and head.cell_length + cell_len(after) < width:
            facts, after = after, ""
        below = [Content.styled(branch.under + text, MUTED) for text in (after, self._progress.doing(node)) if text]
        lines = [spread(head, Content.styled(facts, MUTED), width) if facts else head, *below]
        return [line.truncate(width, ellipsis=True) for line in lines]

    def _move_clocks(self) -> None:
        self._tick = None
        self.refresh()
