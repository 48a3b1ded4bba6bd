"""Tasks in a list with a cursor, of which only the lines in view are drawn."""

from dataclasses import dataclass

from textual import events
from textual.content import Content
from textual.geometry import Region, Size
from textual.message import Message
from textual.strip import Strip
from textual.visual import Visual
from textual.widget import Widget

from jace.agent_core.events.plan_text import Branch
from jace.agent_core.events.progress import SIGNS
from jace.agent_core.events.tasks import TaskState
from jace.agent_core.text import one_line

MUTED = "$text-muted"
_COLOURS = {"muted": MUTED, "accent": "$primary"}
_LONGEST_ID = 24


def colour(state: TaskState) -> str:
    tone = SIGNS[state][1]
    return _COLOURS.get(tone, f"${tone}")


def sign(state: TaskState) -> Content:
    return Content.styled(SIGNS[state][0], colour(state))


def label(branch: Branch, mark: Content) -> Content:
    """`├─◐ 2 Coupon model`."""
    task = branch.task
    name = f" {one_line(branch.name, _LONGEST_ID)} "
    return Content.assemble((branch.stem, MUTED), mark, (name, MUTED), one_line(task.title, 400))


class TaskRows(Widget):
    """As tall as its lines, for a container to scroll. A kind fills in `owners` and `line`."""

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
            self.parent.scroll_to_region(Region(0, owners.index(self.cursor), 1, height), animate=False, immediate=True)

    def on_click(self, event: events.Click) -> None:
        if event.y < len(owners := self.owners(self._room)):
            again, self.cursor = owners[event.y] == self.cursor, owners[event.y]
            self.refresh()
            self.post_message(self.Clicked(again))

    @property
    def _room(self) -> int:
        return max(self.size.width - 2, 1)
