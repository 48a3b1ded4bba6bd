"""Lists of tasks with a cursor, of which only the lines in view are drawn, and the live tree of a board."""

from dataclasses import dataclass

from rich.cells import cell_len
from textual import events
from textual.content import Content
from textual.geometry import Region, Size
from textual.message import Message
from textual.strip import Strip
from textual.visual import Visual
from textual.widget import Widget

from jace.agent_core.events.board import Board, Node
from jace.agent_core.events.plan_text import Branch, outline
from jace.agent_core.events.progress import SIGNS, Progress, figures
from jace.agent_core.events.tasks import Task, TaskState
from jace.agent_core.text import one_line
from jace.agent_core.text.language import plural, tr
from jace.widgets.fitting import left_aligned, right_aligned

MUTED = "$text-muted"
_COLOURS = {"muted": MUTED, "accent": "$primary"}
_LONGEST_ID = 24


def colour(state: TaskState) -> str:
    tone = SIGNS[state][1]
    return _COLOURS.get(tone, f"${tone}")


def sign(state: TaskState) -> Content:
    return Content.styled(SIGNS[state][0], colour(state))


def label(branch: Branch, mark: Content) -> Content:
    """A task's label, such as `├─◐ 2 Coupon model`."""
    task = branch.task
    name = f" {one_line(task.id, _LONGEST_ID)} "
    return Content.assemble((branch.stem, MUTED), mark, (name, MUTED), one_line(task.title, 400))


class TaskRows(Widget):
    """A list of tasks, as tall as its lines, for a container to scroll. A subclass implements `owners` and `line`."""

    DEFAULT_CSS = "TaskRows { height: auto; text-wrap: nowrap; pointer: pointer; }"
    ALLOW_SELECT = False

    @dataclass
    class Clicked(Message):
        again: bool
        """The cursor was on that task already."""

    def __init__(self) -> None:
        super().__init__()
        self.cursor = ""
        """The id of a task."""

    def owners(self, width: int) -> list[str]:
        """The id of the task that each line belongs to."""
        raise NotImplementedError

    def line(self, y: int, width: int) -> Content:
        raise NotImplementedError

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self.owners(width - 2))

    def render_line(self, y: int) -> Strip:
        owners, width = self.owners(self._room), self.size.width
        if y >= len(owners):
            return Strip.blank(width, self.rich_style)
        here = owners[y] == self.cursor
        pointer = "› " if here and (not y or owners[y - 1] != self.cursor) else "  "
        line = Content.styled(pointer, "bold $primary") + self.line(y, self._room)
        line = line.truncate(width, ellipsis=True, pad=True)
        line = line.stylize_before("on $surface") if here else line
        return Visual.to_strips(self, line, width, 1, self.visual_style)[0]

    def move(self, step: int) -> None:
        if ids := list(dict.fromkeys(self.owners(self._room))):
            at = ids.index(self.cursor) if self.cursor in ids else 0
            self.cursor = ids[max(0, min(at + step, len(ids) - 1))]
            self.reveal()

    def reveal(self) -> None:
        self.refresh()
        owners = self.owners(self._room)
        if self.cursor in owners and isinstance(self.parent, Widget):
            height = min(owners.count(self.cursor), self.parent.size.height)
            top = self.virtual_region.y + owners.index(self.cursor)
            self.parent.scroll_to_region(Region(0, top, 1, height), animate=False, immediate=True)

    def on_click(self, event: events.Click) -> None:
        if event.y < len(owners := self.owners(self._room)):
            again, self.cursor = owners[event.y] == self.cursor, owners[event.y]
            self.refresh()
            self.post_message(self.Clicked(again))

    @property
    def _room(self) -> int:
        return max(self.size.width - 2, 1)


_FIGURES = 27
_LONGEST_LABEL = 60


class Layout:
    """A board's outline, worked out again only when its tasks change."""

    def __init__(self, levels: int) -> None:
        self.branches: list[Branch] = []
        self._levels = levels
        self._tasks: list[Task] = []

    def follow(self, board: Board) -> bool:
        """Show the board as it is now. Returns whether it changed."""
        tasks = [node.task for node in board.nodes.values()]
        if changed := tasks != self._tasks:
            self._tasks, self.branches = tasks, outline(tasks, self._levels)
        return changed


def fitted(branch: Branch, node: Node, width: int) -> Content:
    """A task's label and what it comes after, in exactly `width` cells. A list that does not fit is counted."""
    after = (
        branch.after
        if cell_len(branch.after) <= width // 2
        else plural("after {n} task", "after {n} tasks", len(branch.task.depends_on))
    )
    tail = Content.styled(f"  {after}" if after else "", MUTED)
    head = label(branch, sign(node.state)).truncate(max(1, width - tail.cell_length), ellipsis=True)
    return (head + tail).truncate(width, pad=True)


class TreeRows(TaskRows):
    """A line for each task of a board, with its state, time, cost and current tool."""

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
            widths = (label(branch, sign("done")).cell_length + cell_len(branch.after) + 2 for branch in branches)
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
            (f"  {left_aligned(tr(node.state), 9)}", colour(node.state)),
            (f"{right_aligned(elapsed, 6)}{right_aligned(cost, 8)}  ", MUTED),
            self._progress.doing(node) or (one_line(node.local_note), MUTED),
        )
