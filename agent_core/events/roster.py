"""Who works beside the main agent, and what each is doing, folded from events."""

from dataclasses import dataclass, field

from jace.agent_core import events as ev
from jace.agent_core.events.board import AgentEnded, AgentStarted
from jace.agent_core.events.tasks import TaskState
from jace.agent_core.text import one_line

_ENDS: dict[ev.Status, TaskState] = {"success": "done", "failed": "failed", "cancelled": "cancelled"}


@dataclass
class Member:
    id: str
    name: str
    role: str
    turn: int
    started: float
    state: TaskState = "running"
    step: str = "thinking"
    calls: dict[str, str] = field(default_factory=dict)
    """The titles of its running calls."""
    questions: set[str] = field(default_factory=set)

    @property
    def doing(self) -> str:
        if self.state != "running":
            return "idle" if (self.role, self.state) == ("teammate", "done") else self.state
        return "waiting for you" if self.questions else next(reversed(self.calls.values()), self.step)


class Roster:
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
            member.calls[event.call_id] = one_line(f"{event.display.verb} {event.display.subject}")
        case ev.ToolFinished():
            member.calls.pop(event.call_id, None)
        case ev.QuestionAsked():
            member.questions.add(event.id)
        case ev.QuestionAnswered():
            member.questions.discard(event.id)
        case ev.RequestStarted() | ev.ReasoningDelta():
            member.step = "thinking"
        case ev.TextDelta():
            member.step = "writing"
        case ev.CallDelta():
            member.step = f"writing {one_line(event.name) or 'a call'}"
        case ev.Retrying():
            member.step = f"retrying, {event.attempt} of {event.attempts}"
    return (member.doing, len(member.questions)) != before
