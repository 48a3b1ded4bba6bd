"""checkpoint.md, which says where the work stands: its format, and keeping it and the progress files up to date."""

import asyncio
import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from copy import copy, deepcopy
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, field

from jace.agent_core import events as ev
from jace.agent_core.engine.feature import Warnings
from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import JaceError
from jace.agent_core.events.board import Boards, BoardSet, Node, TaskChanged
from jace.agent_core.events.changes import FilesChanged
from jace.agent_core.events.context import Masked
from jace.agent_core.events.features import GoalJudged, WorkTaskChanged
from jace.agent_core.events.tasks import ACTIVE, FINISHED
from jace.agent_core.features.memory.files import CHECKPOINT, GOAL, Files, progress_file
from jace.agent_core.features.memory.work_tasks import WorkFile, WorkTask
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.state_file import newer_version
from jace.agent_core.text import one_line
from jace.agent_core.text.language import tr
from jace.agent_core.text.regex import regex

VERSION = 1
HEADINGS = (
    "Current Goal",
    "Completed",
    "In Progress",
    "Blockers",
    "Key Files",
    "Verification Commands",
    "Next Steps",
    "Work Tasks",
)
Sections = dict[str, list[str]]
Move = tuple[str, str]
"""A task's id, and the line for its progress file."""


class Source(NamedTuple):
    """The turn that a line came from."""

    session: str
    turn: int


Sources = dict[str, Source]
"""The source of each line, by its digest. One that the user wrote or edited has none."""

_SOURCE = regex(r"^<!-- from session (\S+), turn (\d+): ([0-9a-f ]+) -->$", re.MULTILINE)
_NONE = "None."
_MOST, _MOST_ANSWERS = 15, 3
_LINE = 600
_CHECKS = r"(?i)test|jest|spec\b|lint|\b(?:tox|nox|check|verify|mocha|mypy|ruff|tsc|make|build|vet|clippy)\b"
_GO_ON = r"(?i)(?:\W|please|ok|yes|go on|go ahead|do it|continue|resume|retry task \S+ of|the plan|请|好的?|继续|吧)*"
# These openings say where a line came from, and so when it is out of date.
_GOAL, _ANSWERED, _WORK_TASK = "Goal: ", "Answered: ", "Work task "
_OF_A_TURN = _UNFINISHED, _FAILED, _JUDGE = "Unfinished: ", "The last turn failed: ", "The judge says: "


class Turn(Struct):
    """What one turn has done so far, over all its agents."""

    mode: str = ""
    number: int = 0
    request: str = ""
    request_seq: int = 0
    steps: int = 0
    """The main agent's steps."""
    worked: bool = False
    """Whether it used a tool or a task board. Otherwise it was only talk."""
    planned: bool = False
    read: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)
    judged: GoalJudged | None = None
    summary: ev.Summary | None = None

    @property
    def advanced(self) -> bool:
        """Whether it did more than look, so that what was left to do before may be done."""
        return self.planned or bool(self.changed)

    def apply(self, event: ev.Event) -> None:
        match event:
            case ev.UserMessage(agent_id=ev.MAIN, steering=False):
                self.request, self.request_seq = one_line(event.text, 300), event.seq
            case Masked(cause="dropped") if any(each.item == self.request_seq for each in event.replacements):
                self.request = ""  # A hook blocked it, perhaps for holding a password.
            case ev.AssistantMessage(agent_id=ev.MAIN, composed=False):
                self.steps += 1
            case BoardSet() | TaskChanged():
                self.worked = self.planned = True
            case FilesChanged():
                self.changed += [file.path for file in event.files]
            case ev.ToolFinished(status="ok" | "error", display=display):
                self.worked = True
                if display.kind == "command" and re.search(_CHECKS, display.subject):
                    outcome = "passed" if event.status == "ok" else "failed"
                    self.checks.append(f"`{one_line(display.subject)}` → {outcome}")
                elif event.status == "ok":
                    paths = (each.path for each in display.files or [display] if each.path)
                    (self.changed if event.effect == "write" else self.read).extend(paths)
            case GoalJudged():
                self.judged = event
            case ev.TurnEnded():
                self.summary = event.summary


def parse(text: str, path: Path) -> Sections:
    """Split a checkpoint into its sections. Raises `SettingsError` for one of a newer Jace."""
    if (found := re.match(r"<!-- Jace checkpoint (\d+)", text)) and int(found[1]) > VERSION:
        raise newer_version(path, int(found[1]), VERSION)
    sections: Sections = {heading: [] for heading in HEADINGS}
    by_name = {heading.lower(): lines for heading, lines in sections.items()}
    lines = sections["Current Goal"]
    for line in map(str.strip, text.splitlines()):
        if line.startswith("#"):
            lines = by_name.get(" ".join(line.strip("#:").lower().split()), lines)
        elif line and line != _NONE and not line.startswith("<!--"):
            lines.append(re.sub(r"^[-*+]\s+", "", line))
    return sections


def has_work(sections: Sections) -> bool:
    """Whether the checkpoint says more than goal.md does."""
    return any(not line.startswith(_GOAL) for lines in sections.values() for line in lines)


def unfinished(sections: Sections) -> list[str]:
    """What is left to do. A request that failed before any work began is not."""
    lines = [line for heading in ("In Progress", "Blockers", "Next Steps") for line in sections[heading]]
    lines += [line for line in sections["Work Tasks"] if re.match(r"\S+ \[open\]", line)]
    return [line.removeprefix(_UNFINISHED) for line in lines if not line.startswith(_FAILED)]


def sources_in(text: str) -> Sources:
    found = _SOURCE.findall(text)
    return {digest: Source(session, int(turn)) for session, turn, digests in found for digest in digests.split()}


def digests(sections: Sections) -> set[str]:
    return {_digest(heading, line) for heading, lines in sections.items() for line in lines}


def forget(sections: Sections, sources: Sources, is_gone: Callable[[Source], bool]) -> None:
    """Drop the lines of the turns that are gone."""
    gone = {digest for digest, source in sources.items() if is_gone(source)}
    for heading, lines in sections.items():
        sections[heading] = [line for line in lines if _digest(heading, line) not in gone]


def without_comments(text: str) -> str:
    return re.sub(r"(?m)^<!--.*-->$", "", text).strip()


def render(sections: Sections, sources: Sources) -> str:
    parts = [
        f"## {heading}\n" + ("\n".join(f"- {one_line(line, _LINE)}" for line in sections[heading]) or _NONE)
        for heading in HEADINGS
    ]
    by_source: dict[Source, list[str]] = {}
    for digest in sorted(digests(sections) & sources.keys()):
        by_source.setdefault(sources[digest], []).append(digest)
    comments = "\n".join(
        f"<!-- from session {session}, turn {turn}: {' '.join(lines)} -->"
        for (session, turn), lines in sorted(by_source.items())
    )
    return "\n\n".join([f"<!-- Jace checkpoint {VERSION}. Rewritten after each turn. -->", *parts, comments])


def add_turn(sections: Sections, turn: Turn, nodes: Sequence[Node]) -> None:
    """Add a turn to the checkpoint, with `nodes`, its board's tasks. Talk and failures only add to what is there."""
    status = turn.summary.status if turn.summary else None
    only_talk = all(line.startswith(_ANSWERED) for line in sections["Completed"])
    useful = not only_talk or sections["Key Files"] or sections["Next Steps"]
    is_new_goal = (turn.worked or not useful) and not re.fullmatch(_GO_ON, turn.request)
    if turn.request and (is_new_goal or not sections["Current Goal"]):
        sections["Current Goal"] = [turn.request]
    if nodes or (turn.advanced and status == "success"):
        sections["In Progress"] = [node.task.title for node in nodes if node.state in ACTIVE]
        sections["Blockers"] = [_noted(node) for node in nodes if node.state in ("failed", "blocked")]
        left = ("pending", "cancelled", "reverted")
        sections["Next Steps"] = [node.task.title for node in nodes if node.state in left]
    if turn.planned:
        _add(sections, "Completed", [_noted(node) for node in nodes if node.state in FINISHED])
        _add(sections, "Verification Commands", [f"`{node.task.check}`" for node in nodes if node.task.check])
    _add(sections, "Verification Commands", turn.checks, by_start=True)
    sections["Key Files"][:0] = turn.read[-_MOST:]
    _add(sections, "Key Files", turn.changed)
    if turn.summary and turn.request:
        _add_ending(sections, turn, turn.summary)


def add_goal_and_tasks(sections: Sections, goal: str, tasks: Sequence[WorkTask]) -> None:
    """Fill in the goal and the work tasks afresh from their own files."""
    _drop(sections, (_GOAL, _WORK_TASK))
    if goal:
        sections["Current Goal"].insert(0, _GOAL + goal)
    for heading, state in (("In Progress", "in-progress"), ("Blockers", "blocked")):
        sections[heading] += [f"{_WORK_TASK}{task.id}: {task.text}" for task in tasks if task.state == state]
    shown = [task for task in tasks if not task.closed] + [task for task in tasks if task.closed][-5:]
    sections["Work Tasks"] = [
        f"{task.id} [{task.state}] {task.text}" + (task.note and f" ({task.note})") for task in shown
    ]


def _add_ending(sections: Sections, turn: Turn, summary: ev.Summary) -> None:
    if turn.advanced or turn.judged:
        _drop(sections, _OF_A_TURN)
    if summary.status == "success":
        _drop(sections, (_FAILED,))
        line = f"{'' if turn.worked else _ANSWERED}{one_line(turn.request, 150)} → {one_line(summary.answer, 250)}"
        talk = [old for old in sections["Completed"] if old.startswith(_ANSWERED)]
        if not turn.worked:
            sections["Completed"] = [old for old in sections["Completed"] if old not in talk[: 1 - _MOST_ANSWERS]]
        _add(sections, "Completed", [line])
    elif turn.worked:
        _add(sections, "In Progress", [_UNFINISHED + turn.request])
    if summary.status == "failed":
        _drop(sections, (_FAILED,))
        sections["Blockers"].append(_FAILED + one_line(summary.english_reason or summary.reason))
    if turn.judged and turn.judged.verdict == "complete":
        _add(sections, "Completed", [f"Met the goal: {one_line(turn.judged.goal)}"])
    elif turn.judged:
        sections["Blockers" if turn.judged.verdict == "blocked" else "Next Steps"].append(_JUDGE + turn.judged.reason)


def _add(sections: Sections, heading: str, lines: Iterable[str], by_start: bool = False) -> None:
    """Add lines to a section. One that is there already moves to the end, and the oldest are dropped."""
    newest: dict[str, str] = {}
    for line in reversed([*sections[heading], *lines]):
        newest.setdefault(line.partition(" → ")[0] if by_start else line, line)
    sections[heading] = list(newest.values())[:_MOST][::-1]


def _drop(sections: Sections, openings: tuple[str, ...]) -> None:
    for heading, lines in sections.items():
        sections[heading] = [line for line in lines if not line.startswith(openings)]


def _digest(heading: str, line: str) -> str:
    return hashlib.sha256(f"{heading} {one_line(line, _LINE)}".encode(errors="replace")).hexdigest()[:8]


def _noted(node: Node) -> str:
    return one_line(node.task.title + (node.note and f": {node.note}"), 300)


class CheckpointWriter:
    """Follows a session's events, and writes the checkpoint and the progress files in a thread."""

    def __init__(self, runner: Runner, warnings: Warnings) -> None:
        self.turn = Turn()
        self.boards = Boards()
        """The session's task boards, once it has started."""
        self.live = False
        """Whether the events are new, not those of a resumed session."""
        self._runner, self._warnings = runner, warnings
        self._ended: list[tuple[Turn, list[Node]]] = []
        self._moved: list[Move] = []
        self._board_turns: dict[str, int] = {}
        self._gone_boards: list[str] = []
        """The boards of rewound turns, whose progress files are still there."""
        self._rewound: set[int] = set()
        """The session's turns that were taken back."""
        self._due = False
        self._before: list[ev.Event] | None = []
        """Until `start`: the events of the last turn, the only stored one that matters."""
        self._writing: asyncio.Task[None] | None = None

    def start(self, boards: Boards, live: bool) -> None:
        before, self._before = self._before or [], None
        for event in before:
            self.apply(event)
        self.boards, self.live = boards, live

    def apply(self, event: ev.Event) -> None:
        if isinstance(event, BoardSet):
            self._board_turns.setdefault(event.board, event.turn)
        elif isinstance(event, ev.Rewound):
            self._rewound.update(range(event.to_turn, event.turn + 1))
            gone = [board for board, turn in self._board_turns.items() if turn >= event.to_turn]
            self._board_turns = {board: turn for board, turn in self._board_turns.items() if board not in gone}
            self._gone_boards += gone if self.live else []
        if self._before is not None:
            if type(event) is ev.TurnStarted:
                self._before.clear()
            self._before.append(event)
            return
        self.turn.apply(event)
        if isinstance(event, ev.TurnEnded) and self.live:
            self._ended.append((self.turn, self._nodes()))
        elif isinstance(event, WorkTaskChanged) and self.live:
            self._moved.append((event.id, _line(event.state, event.text, event.note)))
        elif isinstance(event, TaskChanged) and self.live:
            self._moved += self._plan_moves(event)
        if isinstance(event, ev.TurnStarted | ev.TurnEnded | ev.Rewound):
            self.turn = Turn(event.mode if isinstance(event, ev.TurnStarted) else "", event.turn)
        if isinstance(event, ev.TurnEnded | ev.Rewound | BoardSet | TaskChanged | WorkTaskChanged) and self.live:
            self.write_soon()

    def write_soon(self) -> None:
        self._due = True
        if self._writing is None or self._writing.done():
            self._writing = asyncio.create_task(self._write_pending())

    async def written(self) -> None:
        """Wait until the files have all that has happened."""
        while self._writing and not self._writing.done():
            await asyncio.shield(self._writing)

    def _plan_moves(self, event: TaskChanged) -> list[Move]:
        """Progress lines for a plan's event, not a to-do list's. Its ids hold only within their session and board."""
        board = self.boards.by_id.get(event.board)
        if not board or board.kind == "todo" or event.task not in board.nodes:
            return []
        name = _task_name(self._runner.log.id, board.id, event.task)
        return [(name, _line(event.state, board.nodes[event.task].task.title, one_line(event.note, 1000)))]

    def _nodes(self) -> list[Node]:
        board = self.boards.current
        return list(map(copy, board.nodes.values())) if board and (self.turn.planned or board.open) else []

    async def _write_pending(self) -> None:
        while self._due:
            turns, moved = [*self._ended, (deepcopy(self.turn), self._nodes())], self._moved
            self._due, self._ended, self._moved = False, [], []
            boards, self._gone_boards = self._gone_boards, []
            try:
                await asyncio.to_thread(self._write, turns, moved, set(self._rewound), boards)
            except (JaceError, OSError) as error:
                self._warnings.say([tr("The checkpoint was not updated. {error}", error=error)], self._runner.context())

    def _write(
        self, turns: list[tuple[Turn, list[Node]]], moved: list[Move], rewound: set[int], rewound_boards: list[str]
    ) -> None:
        config, session = self._runner.config, self._runner.log.id
        files = Files(config)
        for task, line in moved:
            files.append(progress_file(task), line)
        for board in rewound_boards:
            files.drop_progress(_task_name(session, board, ""))

        def updated(old: str) -> str:
            sections, sources = parse(old, files.folder / CHECKPOINT), sources_in(old)
            for turn, nodes in turns:
                if turn.request or turn.planned:
                    before = digests(sections)
                    add_turn(sections, turn, nodes)
                    sources |= dict.fromkeys(digests(sections) - before, Source(session, turn.number))
            forget(sections, sources, lambda source: source.session == session and source.turn in rewound)
            add_goal_and_tasks(sections, files.read(GOAL), list(WorkFile(config).read().tasks.values()))
            return render(sections, sources)

        files.change(CHECKPOINT, updated)


def forget_session(config: Config, session: str) -> None:
    """Take all that a deleted session left out of the checkpoint and the progress files. Call it in a thread."""
    files = Files(config)

    def without(old: str) -> str:
        if session not in old:
            return old
        sections, sources = parse(old, files.folder / CHECKPOINT), sources_in(old)
        forget(sections, sources, lambda source: source.session == session)
        return render(sections, sources)

    files.drop_progress(f"{session}-")
    files.change(CHECKPOINT, without)


def _task_name(session: str, board: str, task: str) -> str:
    return re.sub(r"[^\w.-]", "-", f"{session}-{board}-{task}")[:60]


def _line(state: str, title: str, note: str) -> str:
    return f"[{state}] {title}" + (note and f": {note}")
