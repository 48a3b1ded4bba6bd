"""A plan as text, for every front end: its tree of tasks, and a line when each starts and ends."""

import heapq
from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from jace.agent_core import events as ev
from jace.agent_core.events.board import AgentEnded, AgentStarted, BoardSet, Node, TaskChanged
from jace.agent_core.events.features import MailSent, mail_name
from jace.agent_core.events.progress import KINDS, LEVELS, STATES, Progress
from jace.agent_core.events.tasks import ACTIVE, Task, TaskState, TaskType
from jace.agent_core.text import local_duration, money, one_line, revealed
from jace.agent_core.text.language import marked, plural, tr

_WORDS = STATES | {"running": marked("started"), "reviewing": marked("in review"), "pending": marked("waiting again")}
TYPES: dict[TaskType, str] = {
    "read": marked("read"),
    "write": marked("write"),
    "command": marked("command"),
    "analysis": marked("analysis"),
    "verification": marked("verification"),
}


class Branch(Struct, frozen=True):
    """A task as one row of the tree."""

    task: Task
    stem: str
    """The tree's lines before the task."""
    under: str
    """The tree's lines before anything that follows it."""
    after: str
    """Such as `after 2, 3`, unless the task depends on just the one that it hangs under."""


def outline(tasks: Sequence[Task], levels: int = 4) -> list[Branch]:
    """The tasks as rows of a tree. Each is below all that it depends on, under the nearest ancestor of them all."""
    paths: dict[str, tuple[str, ...]] = {}
    children: dict[tuple[str, ...], list[Task]] = defaultdict(list)
    for task in _in_order(tasks):
        steps = zip(*(paths.get(other, ()) for other in task.depends_on), strict=False)
        above = tuple(step[0] for step in steps if len(set(step)) == 1)[:levels]
        paths[task.id] = (*above, task.id)
        children[above].append(task)

    def grow(above: tuple[str, ...], margin: str) -> list[Branch]:
        branches = []
        for task in children[above]:
            last, path = task is children[above][-1], paths[task.id]
            stem, rail = ("", "") if not above else ("└─", "  ") if last else ("├─", "│ ")
            after = "" if task.depends_on == above[-1:] else tr("after {parents}", parents=listed(task.depends_on))
            under = margin + rail + ("│ " if children[path] else "  ")
            branches.append(Branch(task, margin + stem, under, after))
            branches += grow(path, margin + rail)
        return branches

    return grow((), "")


def listed(ids: Sequence[str]) -> str:
    return ", ".join(map(one_line, ids))


def dependants(tasks: Sequence[Task]) -> dict[str, list[str]]:
    """By id, the tasks that name each one."""
    found: dict[str, list[str]] = {task.id: [] for task in tasks}
    for task in tasks:
        for other in found.keys() & task.depends_on:
            found[other].append(task.id)
    return found


def _in_order(tasks: Sequence[Task]) -> list[Task]:
    """Sort the tasks by dependency, as near to the given order as possible. Tasks on a cycle come last."""
    tasks = list({task.id: task for task in tasks}.values())
    places, following = {task.id: place for place, task in enumerate(tasks)}, dependants(tasks)
    waiting = {task.id: len(places.keys() & task.depends_on) for task in tasks}
    ready, ordered = [places[name] for name, left in waiting.items() if not left], []
    while ready:
        ordered.append(tasks[heapq.heappop(ready)])
        for name in following[ordered[-1].id]:
            waiting[name] -= 1
            if not waiting[name]:
                heapq.heappush(ready, places[name])
    return ordered + [task for task in tasks if waiting[task.id]]


class TaskUpdate(Struct, frozen=True):
    """One line on a task or a teammate."""

    state: TaskState
    subject: str
    word: str
    """What happened to the subject."""
    facts: str = ""
    note: str = ""
    """A task's result, or why it is not done."""

    setback: bool = False
    """Whether something went wrong, though it goes on."""

    @property
    def troubled(self) -> bool:
        """Whether the user should read its note."""
        return self.state == "failed" or self.setback


class PlanNarrator(Progress):
    """Turns the events of a plan or a team into updates to print."""

    def tell(self, event: ev.Event) -> TaskUpdate | BoardSet | None:
        """Apply an event, and return what is worth a line. A to-do list is left to its tool's own block."""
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
                return _task_update(node, before, event)
            case AgentStarted() if member and member.role in ("planner", "teammate"):
                return TaskUpdate("running", member.name, tr("started"))
            case ev.Notice(level="warning" | "error") if member:
                state: TaskState = "failed" if event.level == "error" else "blocked"
                return TaskUpdate(state, member.name, tr(LEVELS[event.level]), note=event.text, setback=True)
            case AgentEnded() if member and member.role == "teammate":
                return TaskUpdate(member.state, member.name, member.doing, note=event.note)
            case MailSent():
                sender, to = (one_line(mail_name(name)) for name in (event.sender, event.to))
                return TaskUpdate("running", sender, tr("wrote to {to}", to=to), note=event.local_text or event.text)
        return None

    def _node(self, event: ev.Event) -> Node | None:
        if isinstance(event, TaskChanged) and (board := self.boards.by_id.get(event.board)) and board.kind != "todo":
            return board.nodes.get(event.task)
        return None


def heading(plan: BoardSet) -> str:
    return plural("{kind}: {n} task", "{kind}: {n} tasks", len(plan.tasks), kind=tr(KINDS[plan.kind]))


def traits(task: Task) -> str:
    return " · ".join(_traits(task))


def _traits(task: Task) -> list[str]:
    return [tr(TYPES[task.type]), *([tr("worktree")] if task.worktree else [])]


def plan_text(tasks: Sequence[Task], finished: Sequence[str] = (), *, expanded: bool = False) -> str:
    """The tasks as a list, without tree lines, which a screen reader would spell out. Checks are never cut."""
    lines = []
    for branch in outline(tasks, levels=0):
        task = branch.task
        facts = (tr("done") if task.id in finished else "", *_traits(task), branch.after)
        lines.append(f"  {one_line(task.id)}. {one_line(task.title, 1000)} ({'; '.join(filter(None, facts))})")
        details = [task.description.strip() if expanded else "", task.check and tr("check: {check}", check=task.check)]
        lines += [f"     {line}" for text in details if text for line in revealed(text).split("\n")]
    return "\n".join(lines)


def _task_update(node: Node, before: TaskState | None, event: TaskChanged) -> TaskUpdate:
    word, facts = tr(_WORDS[node.state]), []
    if setback := node.state == "running" and before in ACTIVE:
        word = tr("sent back") if before == "reviewing" else tr("goes on")
    elif node.state == "running" and node.attempt > 1:
        facts = [tr("attempt {attempt}", attempt=node.attempt)]
    elif before in ACTIVE and node.state not in ACTIVE:
        facts = [local_duration(node.elapsed(event.time)), *([money(node.cost)] if node.cost else [])]
        word = tr("approved") if (before, node.state) == ("reviewing", "done") else word
    return TaskUpdate(
        node.state,
        one_line(f"{node.task.id} {node.task.title}"),
        word,
        " · ".join(facts),
        node.local_note.strip(),
        setback,
    )
