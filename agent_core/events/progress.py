"""What each agent and each board of a session is doing, folded from events, and the signs for their states."""

import time
from typing import Literal

from msgspec import Struct, field

from jace.agent_core import events as ev
from jace.agent_core.events import (
    MAIN,
    Event,
    TurnEnded,
    TurnStarted,
)
from jace.agent_core.events.board import AgentEnded, AgentStarted, Board, Boards, Node
from jace.agent_core.events.display import Display
from jace.agent_core.events.talk import TALK
from jace.agent_core.events.tasks import ACTIVE, TaskState
from jace.agent_core.text import money, one_line
from jace.agent_core.text.language import marked, tr

_ENDS: dict[ev.Status, TaskState] = {"success": "done", "failed": "failed", "cancelled": "cancelled"}
STATES: dict[TaskState, str] = {
    "pending": marked("pending"),
    "running": marked("running"),
    "reviewing": marked("reviewing"),
    "done": marked("done"),
    "failed": marked("failed"),
    "blocked": marked("blocked"),
    "skipped": marked("skipped"),
    "cancelled": marked("cancelled"),
    "reverted": marked("reverted"),
}
STATUSES: dict[ev.Status, str] = {
    "success": marked("success"),
    "failed": marked("failed"),
    "cancelled": marked("cancelled"),
}
LEVELS = {"warning": marked("warning"), "error": marked("error")}


def call_title(display: Display) -> str:
    return one_line(f"{tr(display.verb)} {display.subject}")


class Member(Struct):
    """An agent that works beside the main one."""

    id: str
    name: str
    role: str
    turn: int
    started: float
    state: TaskState = "running"
    step: str = field(default_factory=lambda: tr("thinking"))
    calls: dict[str, str] = field(default_factory=dict)
    """The titles of its running calls."""
    questions: set[str] = field(default_factory=set)

    @property
    def doing(self) -> str:
        if self.state != "running":
            return tr("idle") if (self.role, self.state) == ("teammate", "done") else tr(STATES[self.state])
        return tr("waiting for you") if self.questions else next(reversed(self.calls.values()), self.step)


class Roster:
    """The agents that work beside the main one, and what each is doing."""

    def __init__(self) -> None:
        self.members: dict[str, Member] = {}
        self.askers: dict[str, str] = {}
        """By the id of each open question, the agent that asks it."""
        self._replaying = False

    @property
    def working(self) -> list[Member]:
        return [member for member in self.members.values() if member.state == "running"]

    def name(self, agent_id: str) -> str:
        return self.members[agent_id].name if agent_id in self.members else one_line(agent_id)

    def apply(self, event: ev.Event) -> bool:
        """Returns whether anything that is shown may have changed."""
        if isinstance(event, ev.QuestionAsked):
            self.askers[event.id] = event.agent_id
        elif isinstance(event, ev.QuestionAnswered):
            self.askers.pop(event.id, None)
        match event:
            case AgentStarted():
                name = one_line(event.name, 60) or one_line(event.agent_id)
                self.members[event.agent_id] = Member(event.agent_id, name, event.role, event.turn, event.time)
            case ev.SessionStarted() | ev.Cleared(agent_id=ev.MAIN):
                self.members, self.askers = {}, {}
                self._replaying = isinstance(event, ev.SessionStarted)
            case ev.StatusChanged() if self._replaying:
                # The first live event ends a resumed session's stored ones. Who worked then was killed with Jace.
                self._replaying = False
                self._stop(self.working)
            case ev.Rewound():
                self.members = {name: each for name, each in self.members.items() if each.turn < event.to_turn}
            case ev.TurnEnded(agent_id=ev.MAIN):
                self._stop([each for each in self.working if each.role != "teammate"])
            case _ if event.agent_id in self.members:
                return _follow(self.members[event.agent_id], event)
            case _:
                return isinstance(event, ev.QuestionAsked | ev.QuestionAnswered)
        return True

    def _stop(self, members: list[Member]) -> None:
        for member in members:
            member.state = "cancelled"
        working = {member.id for member in self.working}
        self.askers = {question: asker for question, asker in self.askers.items() if asker in working}


def _follow(member: Member, event: ev.Event) -> bool:
    before = member.doing, len(member.questions)
    match event:
        case AgentEnded():
            member.state, member.questions = _ENDS[event.status], set()
        case ev.ToolStarted():
            member.calls[event.call_id] = call_title(event.display)
        case ev.ToolFinished():
            member.calls.pop(event.call_id, None)
        case ev.QuestionAsked():
            member.questions.add(event.id)
        case ev.QuestionAnswered():
            member.questions.discard(event.id)
        case ev.RequestStarted() | ev.ReasoningDelta():
            member.step = tr("thinking")
        case ev.TextDelta():
            member.step = tr("writing")
        case ev.AssistantMessage() if not event.reply.tool_calls:
            member.step = tr("finishing")
        case ev.CallDelta():
            member.step = tr("writing {name}", name=name) if (name := one_line(event.name)) else tr("writing a call")
        case ev.Retrying():
            member.step = tr("retrying, {attempt} of {attempts}", attempt=event.attempt, attempts=event.attempts)
    return (member.doing, len(member.questions)) != before


Tone = Literal["muted", "accent", "success", "warning", "error"]

SIGNS: dict[TaskState, tuple[str, Tone]] = {
    "pending": ("·", "muted"),
    "running": ("◐", "accent"),
    "reviewing": ("◎", "accent"),
    "done": ("✓", "success"),
    "failed": ("✗", "error"),
    "blocked": ("■", "warning"),
    "skipped": ("↷", "muted"),
    "cancelled": ("⊘", "warning"),
    "reverted": ("↶", "muted"),
}
"""The sign of each state. No two share one, so none is told by its colour alone."""
KINDS = {"plan": marked("Plan"), "team": marked("Team plan"), "todo": marked("To-do")}


class Progress:
    """The boards and the roster together."""

    def __init__(self) -> None:
        self.boards, self.roster = Boards(), Roster()

    def apply(self, event: Event) -> bool:
        """Returns whether anything that is shown may have changed."""
        return not self.unmoved_by(event) and self.boards.apply(event) | self.roster.apply(event)

    def unmoved_by(self, event: Event) -> bool:
        """Whether an event can be skipped, as most of a long session's can: the main agent's own messages and calls."""
        kind = type(event)
        return event.agent_id == MAIN and (
            kind in TALK or kind is TurnStarted or (kind is TurnEnded and not self._begun)
        )

    @property
    def _begun(self) -> bool:
        return bool(self.boards.by_id or self.roster.members or self.roster.askers)

    def doing(self, node: Node) -> str:
        """What the newest agent on a task is doing."""
        members = (self.roster.members.get(name) for name in reversed(node.agents) if node.state in ACTIVE)
        return next((member.doing for member in members if member and member.state == "running"), "")


def kind_of(board: Board) -> str:
    """The teammates' board works like a to-do list, and is the only one of that kind with a goal."""
    return tr("Teammates") if board.kind == "todo" and board.goal else tr(KINDS[board.kind])


def has_clock(board: Board | None) -> bool:
    """Whether a timer is running on the board. A to-do item has none, as it stays in progress between turns."""
    return board is not None and board.kind != "todo" and any(node.state in ACTIVE for node in board.nodes.values())


def progress_text(board: Board) -> str:
    """A board's progress as text: `2/4`, and whatever went wrong."""
    failed = sum(node.state == "failed" for node in board.nodes.values())
    stopped = tr(STATUSES[board.status]) if board.open and board.status and board.status != "success" else ""
    trouble = tr("{n} failed", n=failed) if failed else tr("interrupted") if board.interrupted else stopped
    return f"{len(board.finished)}/{len(board.nodes)}" + (f" · {trouble}" if trouble else "")


def figures(board: Board, node: Node) -> tuple[str, str]:
    """Its time and its cost, each empty until there is one."""
    timed = node.started and board.kind != "todo"
    return clock(node.elapsed(time.time())) if timed else "", money(node.cost) if node.cost else ""


def clock(seconds: float) -> str:
    """A duration such as `7s`, `3m05s` or `2h10m`, narrow enough for a column."""
    minutes, rest = divmod(int(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"
