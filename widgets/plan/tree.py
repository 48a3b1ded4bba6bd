"""The live tree of a board at full size: a line for each task, with its state, time, cost and current tool."""

from textual.content import Content

from jace.agent_core.events.board import Board, Node
from jace.agent_core.events.plan_text import Branch, outline
from jace.agent_core.events.progress import Progress, figures
from jace.agent_core.events.tasks import Task
from jace.agent_core.text import count, one_line
from jace.widgets.plan.rows import MUTED, TaskRows, colour, label, sign

_FIGURES = 27
_LONGEST_LABEL = 60


class Layout:
    """A board's outline, worked out again only when its tasks change."""

    def __init__(self, levels: int) -> None:
        self.branches: list[Branch] = []
        self._levels = levels
        self._tasks: list[Task] = []

    def follow(self, board: Board) -> bool:
        """Returns whether it changed."""
        tasks = [node.task for node in board.nodes.values()]
        if changed := tasks != self._tasks:
            self._tasks, self.branches = tasks, outline(tasks, self._levels, short=True)
        return changed


def fitted(branch: Branch, node: Node, width: int) -> Content:
    """A task's label and what it comes after, in exactly `width` cells. A list that does not fit is counted."""
    after = branch.after if len(branch.after) <= width // 2 else f"after {count(len(branch.task.depends_on), 'task')}"
    tail = Content.styled(f"  {after}" if after else "", MUTED)
    head = label(branch, sign(node.state)).truncate(max(1, width - tail.cell_length), ellipsis=True)
    return (head + tail).truncate(width, pad=True)


class TreeRows(TaskRows):
    def __init__(self, progress: Progress) -> None:
        super().__init__()
        self._progress = progress
        self._layout = Layout(levels=4)
        self._board = Board("", "plan", "", 0)
        self._ids: list[str] = []
        self._widest = 0

    def show(self, board: Board) -> None:
        self._board = board
        if self._layout.follow(board):
            branches = self._layout.branches
            self._ids = [branch.task.id for branch in branches]
            widths = (label(branch, sign("done")).cell_length + len(branch.after) + 2 for branch in branches)
            self._widest = min(max(widths, default=0), _LONGEST_LABEL)
            self.move(0)
            self.refresh(layout=True)
        self.refresh()

    def owners(self, width: int) -> list[str]:
        return self._ids

    def line(self, y: int, width: int) -> Content:
        branch = self._layout.branches[y]
        node = self._board.nodes[branch.task.id]
        elapsed, cost = figures(self._board, node)
        return Content.assemble(
            fitted(branch, node, max(12, min(self._widest, (width - _FIGURES) * 2 // 3))),
            (f"  {node.state:<9}", colour(node.state)),
            (f"{elapsed:>6}{cost:>8}  ", MUTED),
            self._progress.doing(node) or (one_line(node.note), MUTED),
        )
