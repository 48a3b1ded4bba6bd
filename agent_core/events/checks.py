"""Checks: each run, with the state of the files that it ran on, and the report that ends a turn."""

from jace.agent_core import events as ev
from jace.agent_core.events import CheckResult, CheckStatus, Event, SessionStarted, ToolFinished, Verdict
from jace.agent_core.events.changes import FilesChanged
from jace.agent_core.events.data import Data
from jace.agent_core.text import local_some
from jace.agent_core.text.language import Message, marked, plural, tr

CALLER = "check"
"""What the id of a call starts with when Jace runs a check."""
_LINES: dict[CheckStatus, str] = {
    "passed": marked("{name} passed"),
    "failed": marked("{name} failed"),
    "stale": marked("{name} is stale"),
    "not_run": marked("{name} not run"),
}
_WEAKENED_SHOWN = 5


class CheckRan(Event, frozen=True, kw_only=True):
    """A check ran to its end, whether Jace or the model started it."""

    command: str
    name: str
    passed: bool
    files: str
    """The digest of all the files that it ran on. Empty if they changed while it ran."""
    counts: str = ""
    """Its own totals, such as `2 failed, 116 passed`."""
    local_counts: str = ""
    """`counts` in the user's language, where that differs."""
    failures: tuple[str, ...] = ()
    """A short digest of each failure, by which a later run tells its new ones."""
    counted: int = 0
    """How many failures its totals give."""
    seconds: float = 0.0
    in_project: bool = True
    """False for a run in a child agent's worktree."""
    empty: bool = False
    """Whether it found no test, or could not start, and so proves nothing."""
    tests: int | None = None
    """How many tests passed or failed, where that is known."""
    unsure: bool = False
    """Whether its output leaves open if it ran all its tests."""
    unreached: tuple[str, ...] = ()
    """The Go packages whose tests a failure kept from running. An empty name stands for any part of the check."""

    @property
    def status(self) -> CheckStatus:
        return "not_run" if self.empty else "passed" if self.passed else "failed"


class ChecksWentStale(Event, frozen=True, kw_only=True):
    """The project's files have changed since the checks ran."""


class CheckRow(Data, frozen=True, kw_only=True):
    command: str
    name: str
    status: CheckStatus
    note: str = ""
    """Its counts, and how many failures are new; or why it was not run."""
    blocks: bool = False
    """Whether it keeps the turn from being a success."""
    inconclusive: bool = False
    """Whether an old failure stopped it, so that it says nothing of the turn's changes."""

    @property
    def text(self) -> Message:
        line, note = Message(_LINES[self.status], name=self.name), self.note
        number = note.partition(" ")[0]
        if self.status == "passed" and (digits := number.replace(",", "")).isdecimal():
            note = note.replace(tr("{n} passed", n=number), plural("{n} test", "{n} tests", int(digits)), 1)
        return Message("{check} ({note})", check=line, note=note) if note else line


class ChecksReported(Event, frozen=True, kw_only=True):
    """How each check stands against the files as they now are."""

    rows: tuple[CheckRow, ...]
    weakened: tuple[str, ...] = ()
    """How tests were deleted, skipped or loosened in this turn."""
    english_line: str = ""
    """`line` for a model or a file, where it differs."""

    @property
    def results(self) -> tuple[CheckResult, ...]:
        return tuple(CheckResult(command=row.command, status=row.status) for row in self.rows)

    @property
    def line(self) -> str:
        """The report in the user's language."""
        checks = tr("Checks: {checks}.", checks=" · ".join(row.text.local for row in self.rows))
        weakened = tr("Tests were weakened: {how}.", how=local_some(self.weakened, _WEAKENED_SHOWN))
        return " ".join(filter(None, [checks if self.rows else "", weakened if self.weakened else ""]))

    @property
    def verdict(self) -> Verdict:
        if any(row.blocks for row in self.rows):
            return "bad"
        return "doubtful" if self.weakened or any(row.status != "passed" for row in self.rows) else "good"


class CheckBoard:
    """How the project's checks stand, folded from a session's events."""

    def __init__(self) -> None:
        self.rows: dict[str, CheckRow] = {}
        self.weakened: tuple[str, ...] = ()
        self.is_whole = False
        """Whether the rows are known to be all the checks. Until a report, they are only those that have run."""

    def apply(self, event: Event) -> bool:
        """Apply an event, and return whether it may have changed anything."""
        match event:
            case SessionStarted():
                self.rows, self.weakened, self.is_whole = {}, (), False
            case CheckRan(in_project=True):
                status: CheckStatus = event.status if event.files else "stale"
                note = (event.local_counts or event.counts) if event.files else ""
                self.rows[event.command] = CheckRow(command=event.command, name=event.name, status=status, note=note)
            case ChecksReported():
                self.rows, self.weakened = {row.command: row for row in event.rows}, event.weakened
                self.is_whole = True
            case (
                ChecksWentStale()
                | FilesChanged(cause="undo" | "redo" | "restore" | "review")
                | ToolFinished(agent_id=ev.MAIN, effect="write", status="ok")
            ):
                self.is_whole = False
                for command, row in self.rows.items():
                    if row.status != "not_run":
                        self.rows[command] = CheckRow(command=command, name=row.name, status="stale")
            case _:
                return False
        return True
