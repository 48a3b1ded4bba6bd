"""The story of a plan in few words, for every front end: its tasks, and when each starts and ends."""

from collections.abc import Sequence
from dataclasses import dataclass

from jace.agent_core import events as ev
from jace.agent_core.events.board import AgentEnded, AgentStarted, BoardSet, TaskChanged
from jace.agent_core.events.board_state import Node
from jace.agent_core.events.plan_outline import outline
from jace.agent_core.events.plan_progress import KINDS, Progress
from jace.agent_core.events.tasks import ACTIVE, Task, TaskState
from jace.agent_core.events.teams import MailSent
from jace.agent_core.text import count, duration, money, one_line, revealed

_WORDS: dict[TaskState, str] = {"running": "started", "reviewing": "in review", "pending": "waiting again"}


@dataclass(frozen=True)
class TaskUpdate:
    state: TaskState
    subject: str
    word: str
    """What happened to the subject."""
    facts: str = ""
    note: str = ""
    """A task's result, or why it is not done."""

    @property
    def troubled(self) -> bool:
        """Its note should be read."""
        return self.state == "failed" or self.word in ("sent back", "goes on", "warning")


class PlanNarrator(Progress):
    def tell(self, event: ev.Event) -> TaskUpdate | BoardSet | None:
        """Takes every event. A to-do list is left to its tool's own block."""
        if self.unmoved_by(event):
            return None
        node = self._node(event)
        before = node.state if node else None
        self.apply(event)
        member = self.roster.members.get(event.agent_id)
        match event:
            case BoardSet() if event.kind != "todo":
                return event
            case TaskChanged() if node and (event.state != before or event.note):
                return _task_beat(node, before, event)
            case AgentStarted() if member and member.role in ("planner", "teammate"):
                return TaskUpdate("running", member.name, "started")
            case ev.Notice(level="warning" | "error") if member:
                return TaskUpdate(
                    "failed" if event.level == "error" else "blocked", member.name, event.level, note=event.text
                )
            case AgentEnded() if member and member.role == "teammate":
                return TaskUpdate(member.state, member.name, member.doing, note=event.note)
            case MailSent():
                return TaskUpdate("running", one_line(event.sender), f"wrote to {one_line(event.to)}", note=event.text)
        return None

    def _node(self, event: ev.Event) -> Node | None:
        if isinstance(event, TaskChanged) and (board := self.boards.by_id.get(event.board)) and board.kind != "todo":
            return board.nodes.get(event.task)
        return None


def heading(plan: BoardSet) -> str:
    return f"{KINDS[plan.kind]}: {count(len(plan.tasks), 'task')}"


def traits(task: Task) -> str:
    return task.type + " · worktree" * task.worktree


def plan_text(tasks: Sequence[Task], finished: Sequence[str] = (), *, expanded: bool = False) -> str:
    """Without tree lines, which a screen reader would spell out. Checks are never cut."""
    lines = []
    for branch in outline(tasks, levels=0):
        task = branch.task
        facts = ("done" * (task.id in finished), task.type, "worktree" * task.worktree, branch.after)
        lines.append(f"  {one_line(task.id)}. {one_line(task.title, 1000)} ({'; '.join(filter(None, facts))})")
        details = [task.description.strip() * expanded, task.check and f"check: {task.check}"]
        lines += [f"     {line}" for text in details if text for line in revealed(text).split("\n")]
    return "\n".join(lines)


def _task_beat(node: Node, before: TaskState | None, event: TaskChanged) -> TaskUpdate:
    word, facts = _WORDS.get(node.state, node.state), []
    if node.state == "running" and before in ACTIVE:
        word = "sent back" if before == "reviewing" else "goes on"
    elif node.state == "running" and node.attempt > 1:
        facts = [f"attempt {node.attempt}"]
    elif before in ACTIVE and node.state not in ACTIVE:
        facts = [duration(node.elapsed(event.time)), *([money(node.cost)] if node.cost else [])]
        word = "approved" if (before, node.state) == ("reviewing", "done") else word
    return TaskUpdate(
        node.state, one_line(f"{node.task.id} {node.task.title}"), word, " · ".join(facts), event.note.strip()
    )
