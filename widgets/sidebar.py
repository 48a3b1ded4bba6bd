"""The sidebar beside the transcript, and its panels: the plan, checks, changes, jobs, context and cost."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from msgspec.structs import replace
from rich.cells import cell_len
from textual import events
from textual.containers import VerticalScroll
from textual.content import Content
from textual.message import Message
from textual.timer import Timer
from textual.widget import Widget

from jace.agent_core.events import MAIN, CheckStatus, ContextMeasured, Event, SessionStarted, ToolFinished
from jace.agent_core.events.board import AgentStarted, Board
from jace.agent_core.events.changes import ChangedFile, ChangedFiles, FilesChanged
from jace.agent_core.events.checks import CheckBoard, CheckRow
from jace.agent_core.events.display import Display
from jace.agent_core.events.features import JobEnded, JobStarted
from jace.agent_core.events.ledger import Bill
from jace.agent_core.events.plan_text import Branch
from jace.agent_core.events.progress import Progress, figures, has_clock, kind_of, progress_text
from jace.agent_core.events.talk import TALK
from jace.agent_core.events.tasks import ACTIVE, FINISHED
from jace.agent_core.text import one_line, tokens
from jace.agent_core.text.language import marked, plural, tr
from jace.widgets.fitting import path_end, spread
from jace.widgets.gauge import meter
from jace.widgets.plan.rows import MUTED, Layout, label, sign
from jace.widgets.textual_fixes import after


class Panel(Widget):
    """A heading and a few lines. It shows only while it has data, and a click or its key runs its command."""

    ALLOW_SELECT = False
    NAME: ClassVar[str]
    """Its heading. In small letters it is also in the id of its key: `sidebar.cost`."""
    COMMAND: ClassVar[str]
    KEY: ClassVar[str] = ""

    @dataclass
    class Opened(Message):
        command: str

    def __init__(self, key: str) -> None:
        super().__init__()
        self._key = key
        self.display = False

    def take(self, event: Event) -> bool:
        """Take in an event. Returns whether it changed what the panel shows."""
        raise NotImplementedError

    @property
    def has_data(self) -> bool:
        raise NotImplementedError

    @property
    def heading(self) -> str:
        return tr(self.NAME)

    def summary(self) -> Content:
        """What follows the heading."""
        raise NotImplementedError

    def lines(self, width: int) -> list[Content]:
        raise NotImplementedError

    def in_short(self) -> Content:
        """A few words that stand in for it while the sidebar is folded away."""
        return Content()

    def render(self) -> Content:
        if not self.has_data:
            return Content()
        width = self.size.width or 30
        heading = Content.assemble((self.heading, "bold"), "  ", self.summary())
        return Content("\n").join(
            [spread(heading, Content.styled(self._key, "$text-muted"), width), *self.lines(width)]
        )

    def on_click(self) -> None:
        self.post_message(self.Opened(self.COMMAND))


_FEWEST_TASKS = 5


class PlanPanel(Panel):
    """The plan or to-do list. A long one shows the part being worked on. A click opens the tree at that task."""

    NAME, COMMAND, KEY = marked("Plan"), "/tree", "f5"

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

    def on_click(self, event: events.Click | None = None) -> None:
        if event and any(owner := self._owners[event.y : event.y + 1]):
            event.prevent_default()
            self.post_message(self.Opened(f"{self.COMMAND} {owner[0]}"))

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


_CHECK_SIGNS: dict[CheckStatus, tuple[str, str]] = {
    "passed": ("✓", "$success"),
    "failed": ("✗", "$error"),
    "stale": ("◌", "$warning"),
    "not_run": ("·", "$text-muted"),
}
_WORST_FIRST: tuple[CheckStatus, ...] = ("failed", "stale", "not_run", "passed")


class ChecksPanel(Panel):
    """How each check stands against the files as they now are. A click runs them."""

    NAME, COMMAND = marked("Checks"), "/verify"

    def __init__(self, key: str) -> None:
        super().__init__(key)
        self._board = CheckBoard()

    def take(self, event: Event) -> bool:
        return self._board.apply(event)

    @property
    def has_data(self) -> bool:
        return bool(self._board.rows or self._board.weakened)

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
        words = {"passed": tr("checks passed"), "stale": tr("checks stale"), "not_run": tr("checks not run")}
        return Content.styled(f"{sign} {words.get(worst.status) or one_line(worst.name, 20)}", colour)

    def _row(self, row: CheckRow, width: int) -> list[Content]:
        head = Content.assemble(_CHECK_SIGNS[row.status], " ", one_line(row.name))
        note = one_line(row.note) or {"stale": tr("stale"), "not_run": tr("not run")}.get(row.status, "")
        if head.cell_length + (beside := Content.styled(note, MUTED)).cell_length < width:
            return [spread(head, beside, width)]
        return [head, *(Content.styled(f"  {part}", MUTED) for part in note.split("; ") if part)]


def _nearly_full(measured: ContextMeasured) -> bool:
    return measured.warn_at is not None and measured.used >= measured.warn_at


def context_use(measured: ContextMeasured) -> Content:
    """The use of the window, as `~38K/192K`. `~` marks an estimate, and `!` a window that is nearly full."""
    used = ("~" if measured.estimated and measured.used else "") + tokens(measured.used)
    if not measured.window:
        return Content(tr("{count} tokens", count=used))
    text = f"{used}/{tokens(measured.window)}"
    return Content.styled(f"{text}!", "$warning") if _nearly_full(measured) else Content(text)


class ContextPanel(Panel):
    """How full the model's window is. What fills it is a click away."""

    NAME, COMMAND, KEY = marked("Context"), "/context", "f2"
    _measured = ContextMeasured(used=0, window=None, estimated=True)

    def take(self, event: Event) -> bool:
        if isinstance(event, SessionStarted):
            self._measured = ContextPanel._measured
        elif isinstance(event, ContextMeasured) and event.agent_id == MAIN:
            self._measured = event
        else:
            return False
        return True

    @property
    def has_data(self) -> bool:
        return bool(self._measured.window or not self._measured.estimated)

    def summary(self) -> Content:
        return context_use(self._measured)

    def lines(self, width: int) -> list[Content]:
        if not (window := self._measured.window):
            return []
        share = Content.styled(f"{self._measured.used / window:5.0%}", "$text-muted")
        return [meter(self._measured, width - share.cell_length) + share]


_LISTED = 10
_MARKS = {"created": ("A", "$success"), "changed": ("M", "$text-muted"), "deleted": ("D", "$error")}


class ChangesPanel(Panel):
    """The files that the session has changed."""

    NAME, COMMAND, KEY = marked("Changes"), "/diff", "f4"

    def __init__(self, key: str) -> None:
        super().__init__(key)
        self._changes = ChangedFiles()
        self._net: Mapping[str, tuple[int, int]] = {}
        self._edits: dict[str, ChangedFile] | None = {}
        """What the file tools report. It stands in until a snapshot does, and for good where none is taken."""
        self._in_worktrees: set[str] = set()

    def take(self, event: Event) -> bool:
        if changed := self._changes.apply(event) | self._count_edit(event):
            vars(self).pop("_files", None)
        return changed

    def show_net(self, counts: Mapping[str, tuple[int, int]]) -> None:
        """For each file that was changed more than once, the lines added and removed in all."""
        self._net = counts
        vars(self).pop("_files", None)
        self.refresh()

    def _count_edit(self, event: Event) -> bool:
        match event:
            case SessionStarted():
                self._edits = {}
            case AgentStarted(in_worktree=True):
                self._in_worktrees.add(event.agent_id)
            case FilesChanged() if event.files:
                self._edits = None
            case ToolFinished(effect="write", status="ok", display=Display(kind="diff") as shown):
                if self._edits is not None and (shown.path or shown.files) and event.agent_id not in self._in_worktrees:
                    for edit in shown.files or [shown]:
                        old = self._edits.get(edit.path) or ChangedFile(edit.path, 0, 0, "changed", unclear=False)
                        added, removed = old.added + edit.added, old.removed + edit.removed
                        self._edits[edit.path] = replace(old, added=added, removed=removed)
                    return True
        return False

    @cached_property
    def _files(self) -> list[ChangedFile]:
        if self._edits:
            return [self._edits[path] for path in sorted(self._edits)]
        return [
            replace(file, added=net[0], removed=net[1]) if (net := self._net.get(file.path)) else file
            for file in self._changes.files
        ]

    @property
    def has_data(self) -> bool:
        return bool(self._files)

    def summary(self) -> Content:
        added, removed = sum(file.added for file in self._files), sum(file.removed for file in self._files)
        return Content.assemble(plural("{n} file", "{n} files", len(self._files)), " ", _counts(added, removed))

    def in_short(self) -> Content:
        return self.summary()

    def lines(self, width: int) -> list[Content]:
        lines = []
        for file in self._files[:_LISTED]:
            counts = _counts(file.added, file.removed)
            path = path_end(one_line(file.path, 4000), width - counts.cell_length - 3)
            lines.append(spread(Content.assemble(_MARKS[file.state], " ", path), counts, width))
        if len(self._files) > _LISTED:
            lines.append(
                Content.styled("  " + tr("and {count:,} more", count=len(self._files) - _LISTED), "$text-muted")
            )
        return lines


def _counts(added: int, removed: int) -> Content:
    parts = ((added, "+", "$success"), (removed, "−", "$error"))
    return Content(" ").join(Content.styled(f"{sign}{lines}", colour) for lines, sign, colour in parts if lines)


class JobsPanel(Panel):
    """The commands that run in the background."""

    NAME, COMMAND = marked("Jobs"), "/jobs"

    def __init__(self, key: str) -> None:
        super().__init__(key)
        self._commands: dict[int, str] = {}

    def take(self, event: Event) -> bool:
        match event:
            case SessionStarted():
                self._commands = {}
            case JobStarted():
                self._commands[event.job] = event.command
            case JobEnded():
                self._commands.pop(event.job, None)
            case _:
                return False
        return True

    @property
    def has_data(self) -> bool:
        return bool(self._commands)

    def summary(self) -> Content:
        return Content(str(len(self._commands)))

    def in_short(self) -> Content:
        return Content.styled(plural("{n} job", "{n} jobs", len(self._commands)), "$primary")

    def lines(self, width: int) -> list[Content]:
        rows = (Content.assemble(("● ", "$primary"), one_line(command)) for command in self._commands.values())
        return [row.truncate(width, ellipsis=True) for row in rows][:_LISTED]


def cache_share(bill: Bill) -> Content:
    usage = bill.usage
    return Content(tr("cache {share:.0%}", share=usage.cached / usage.input) if usage.cached and usage.input else "")


class CostPanel(Panel):
    """What the session has cost."""

    NAME, COMMAND, KEY = marked("Cost"), "/cost", "f3"
    _bill = Bill()

    def take(self, event: Event) -> bool:
        before, self._bill = self._bill, self._bill.plus(event)
        return self._bill is not before

    @property
    def has_data(self) -> bool:
        return self._bill.requests > 0

    def summary(self) -> Content:
        return Content(self._bill.local_amount)

    def lines(self, width: int) -> list[Content]:
        usage, mark = self._bill.usage, "~" if self._bill.usage.estimated else ""
        used = tr("{input} in · {output} out", input=mark + tokens(usage.input), output=mark + tokens(usage.output))
        return [Content(" · ").join(filter(None, [Content(used), cache_share(self._bill)])).stylize("$text-muted")]


PANELS: dict[str, type[Panel]] = {
    f"sidebar.{kind.NAME.lower()}": kind
    for kind in (PlanPanel, ChecksPanel, ChangesPanel, JobsPanel, ContextPanel, CostPanel)
}
"""From the top down, by the id of the key that opens each."""


class Sidebar(VerticalScroll, can_focus=False):
    def __init__(self, key_of: Callable[[str], str]) -> None:
        self._panels = [kind(key_of(key_id) if kind.KEY else kind.COMMAND) for key_id, kind in PANELS.items()]
        super().__init__(*self._panels, classes="-empty")
        self.changes = next(panel for panel in self._panels if isinstance(panel, ChangesPanel))

    def in_short(self) -> Content:
        """What the user should know of the panels while the sidebar is folded away."""
        panels = self._panels if self.has_class("-folded") else []
        return Content("   ").join(filter(None, (panel.in_short() for panel in panels if panel.has_data)))

    @property
    def is_blank(self) -> bool:
        return not any(panel.display for panel in self._panels)

    def apply(self, events: Sequence[Event]) -> bool:
        """Returns whether a panel has changed."""
        telling = [event for event in events if _may_matter(event)]
        changed = [panel for panel in self._panels if sum(map(panel.take, telling))]
        for panel in changed:
            panel.display = panel.has_data
            panel.refresh(layout=True)
        if changed:
            self.set_class(self.is_blank, "-empty")
        return bool(changed)


def _may_matter(event: Event) -> bool:
    """Whether a panel may need the event. Of the main agent's messages and calls, they count only the edits."""
    return (
        type(event) not in TALK or event.agent_id != MAIN or (type(event) is ToolFinished and event.effect == "write")
    )
