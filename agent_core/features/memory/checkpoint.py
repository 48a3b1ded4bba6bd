"""checkpoint.md: where the work stands. Each version is the last one, with what has happened since."""

import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from jace.agent_core import events as ev
from jace.agent_core.events.board import BoardSet, Node, TaskChanged
from jace.agent_core.events.changes import FilesChanged
from jace.agent_core.events.context import Masked
from jace.agent_core.events.features import GoalJudged
from jace.agent_core.events.tasks import ACTIVE, FINISHED
from jace.agent_core.settings.state_file import newer_version
from jace.agent_core.text import one_line

if TYPE_CHECKING:
    from jace.agent_core.features.memory.work_tasks import WorkTask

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


class Source(NamedTuple):
    """The turn that a line came from."""

    session: str
    turn: int


Sources = dict[str, Source]
"""By the digest of a line. One that the user wrote or edited has none."""

_SOURCE = re.compile(r"^<!-- from session (\S+), turn (\d+): ([0-9a-f ]+) -->$", re.MULTILINE)
_NONE = "None."
_MOST, _MOST_ANSWERS = 15, 3
_LINE = 600
_CHECKS = r"(?i)test|jest|spec\b|lint|\b(?:tox|nox|check|verify|mocha|mypy|ruff|tsc|make|build|vet|clippy)\b"
_GO_ON = r"(?i)(?:\W|please|ok|yes|go on|go ahead|do it|continue|resume|retry task \S+ of|the plan|请|好的?|继续|吧)*"
# These openings say where a line came from, and so when it is out of date.
_GOAL, _ANSWERED, _WORK_TASK = "Goal: ", "Answered: ", "Work task "
_OF_A_TURN = _UNFINISHED, _FAILED, _JUDGE = "Unfinished: ", "The last turn failed: ", "The judge says: "


@dataclass
class Turn:
    """What one turn has done so far, over all its agents."""

    mode: str = ""
    number: int = 0
    request: str = ""
    request_seq: int = 0
    steps: int = 0
    """Of the main agent."""
    worked: bool = False
    """It used a tool or a task board. Otherwise it was only talk."""
    planned: bool = False
    read: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)
    judged: GoalJudged | None = None
    summary: ev.Summary | None = None

    @property
    def advanced(self) -> bool:
        """It did more than look, so what was left to do before may be done."""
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
    """Raises `SettingsError` for the checkpoint of a newer Jace."""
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
    """Whether it says more than goal.md does."""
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
    """`nodes` are the tasks of its board. Talk and failures only add to what is there."""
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


def add_standing(sections: Sections, goal: str, tasks: Sequence["WorkTask"]) -> None:
    """What has a file of its own, and is taken from there afresh."""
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
        sections["Blockers"].append(_FAILED + one_line(summary.reason))
    if turn.judged and turn.judged.verdict == "complete":
        _add(sections, "Completed", [f"Met the goal: {one_line(turn.judged.goal)}"])
    elif turn.judged:
        sections["Blockers" if turn.judged.verdict == "blocked" else "Next Steps"].append(_JUDGE + turn.judged.reason)


def _add(sections: Sections, heading: str, lines: Iterable[str], by_start: bool = False) -> None:
    """A line that is there already moves to the end, and the oldest give way."""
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
