"""Above the prompt: a line for each agent at work."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from textual import events
from textual.content import Content
from textual.message import Message
from textual.signal import Signal
from textual.timer import Timer
from textual.widget import Widget

from jace.agent_core.events import Event
from jace.agent_core.events.progress import Member, Progress, clock, kind_of, progress_text
from jace.agent_core.text.language import tr
from jace.widgets.fitting import spread
from jace.widgets.plan.rows import MUTED, sign
from jace.widgets.textual_fixes import after

_LISTED = 4


class AgentStrip(Widget):
    """Lines shown while agents work. Its `progress` also feeds the tree and the drawer, which follow `changed`."""

    DEFAULT_CSS = "AgentStrip { height: auto; margin: 0 2; text-wrap: nowrap; pointer: pointer; }"
    ALLOW_SELECT = False

    @dataclass
    class Opened(Message):
        command: str

    def __init__(self, tree_key: str, drawer_key: str) -> None:
        super().__init__()
        self.progress = Progress()
        self.changed: Signal[None] = Signal(self, "changed")
        self.display = False
        self._tree_key, self._drawer_key = tree_key, drawer_key
        self._shown: list[Member] = []
        self._working = 0
        self._tick: Timer | None = None

    def apply(self, events: Sequence[Event]) -> None:
        if not sum(map(self.progress.apply, events)):
            return
        working = sorted(self.progress.roster.working, key=lambda member: not member.questions)
        resized = len(self._shown) != len(working[:_LISTED])
        self._shown, self._working = working[:_LISTED], len(working)
        self.display = bool(working)
        self.refresh(layout=resized)
        self.changed.publish(None)

    def render(self) -> Content:
        if not self._shown:
            return Content()
        if self._tick is None:
            self._tick = after(self, 1, self._move_clocks)
        width = self.size.width or 76
        names = min(max(cell_len(member.name) for member in self._shown), width // 2)
        return Content("\n").join([self._heading(width), *(_line(member, names, width) for member in self._shown)])

    def on_click(self, event: events.Click) -> None:
        if 0 < event.y <= len(self._shown):
            self.post_message(self.Opened(f"/agents {self._shown[event.y - 1].id}"))
        else:
            on_plan = self._plan() and event.x < self.size.width - cell_len(tr("{key} agents", key=self._drawer_key))
            self.post_message(self.Opened("/tree" if on_plan else "/agents"))

    def _plan(self) -> str:
        board = self.progress.boards.plan
        running = board and board.status is None and not board.interrupted
        return f"{kind_of(board)} {progress_text(board)} · " if board and running else ""

    def _heading(self, width: int) -> Content:
        plan = self._plan()
        keys = (tr("{key} tree", key=self._tree_key) + "  " if plan else "") + tr("{key} agents", key=self._drawer_key)
        counts = tr("{plan}{count} at work", plan=plan, count=self._working)
        rule = "─" * (width - cell_len(counts + keys) - 2), "$border-blurred"
        return spread(Content.assemble(counts, " ", rule), Content(keys), width).stylize_before(MUTED)

    def _move_clocks(self) -> None:
        self._tick = None
        self.refresh()


def _line(member: Member, names: int, width: int) -> Content:
    name = Content(member.name).truncate(names, ellipsis=True, pad=True)
    mark = Content.styled("?", "bold $warning") if member.questions else sign("running")
    line = Content.assemble(mark, " ", name, (f"  {member.doing}", "$warning" if member.questions else MUTED))
    return spread(line, Content.styled(clock(max(0, time.time() - member.started)), MUTED), width)
