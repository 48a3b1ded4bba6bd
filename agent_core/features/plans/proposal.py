"""Reads a plan as a model or the user wrote it, and names what is wrong with it."""

import json
import re
from collections.abc import Sequence
from typing import Annotated, Any, get_args

from msgspec import Meta
from msgspec.structs import replace

from jace.agent_core.errors import ToolError
from jace.agent_core.events.data import parse_json
from jace.agent_core.events.tasks import Task, TaskType
from jace.agent_core.features.plans import graph
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message
from jace.agent_core.tools.arguments import Arguments

_MOST_FAULTS = 20
_MOST_STARTS = 200


class BadPlan(ToolError):
    def __init__(self, faults: Sequence[str | Message]) -> None:
        super().__init__(Message.joined("\n", [Message("The plan is not valid."), *faults[:_MOST_FAULTS]]))


def _as_id(value: Any) -> Any:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return " ".join(str(value).split()) if type(value) in (int, float, str) else value


def with_ids(task: Any) -> Any:
    """A task whose id and dependencies are text, however a model wrote them."""
    if not isinstance(task, dict):
        return task
    needs = task.get("depends_on", task.get("dependencies", []))
    if type(needs) in (int, str):
        needs = [name for name in str(needs).split(",") if name.strip()]
    ids = {"depends_on": list(map(_as_id, needs)) if isinstance(needs, list) else needs}
    return task | ids | ({"id": _as_id(task["id"])} if "id" in task else {})


def _as_type(value: Any) -> Any:
    """Normalise a task's type, so that `FILE_READ` becomes `read`."""
    return next((kind for kind in get_args(TaskType) if kind in str(value).lower()), value)


class Proposed(Arguments, frozen=True):
    id: str
    title: str
    description: Annotated[str, Meta(description="All that its worker must know")] = ""
    depends_on: tuple[str, ...] = ()
    type: TaskType = "write"
    check: Annotated[str, Meta(description="A shell command that must pass")] = ""
    worktree: Annotated[bool, Meta(description="Work in a git worktree of its own")] = False

    @classmethod
    def tidy(cls, values: dict[str, Any]) -> dict[str, Any]:
        given = {name: inner for name, inner in values.items() if inner not in (None, "")}
        if "description" in given:
            given.setdefault("title", one_line(str(given["description"]), 60))
        return {**with_ids(given), "type": _as_type(given.get("type", "write"))}

    def task(self) -> Task:
        return Task(
            id=self.id,
            title=one_line(self.title),
            description=self.description,
            depends_on=tuple(dict.fromkeys(self.depends_on)),
            type=self.type,
            check=self.check.strip(),
            worktree=self.worktree,
        )


class Proposal(Arguments, frozen=True):
    tasks: list[Proposed]

    @classmethod
    def tidy(cls, values: dict[str, Any]) -> dict[str, Any]:
        tasks = values.get("tasks")
        tasks = parse_json(tasks) if isinstance(tasks, str) else tasks  # Some models send a list as text.
        if not isinstance(tasks, list):
            return values
        return {"tasks": [Proposed.tidy(task) if isinstance(task, dict) else task for task in tasks]}


def read_tasks(value: Any) -> tuple[Task, ...]:
    """Read the tasks from `{"tasks": [...]}`. Raises `BadPlan` if that is not its shape."""
    try:
        return tuple(proposed.task() for proposed in Proposal.read(value).tasks)
    except ValueError as error:
        raise BadPlan([str(error)]) from None


def json_plan(text: str) -> dict[str, Any] | None:
    """The first plan in a reply: bare or fenced, an object with `tasks` or the list alone."""
    decoder = json.JSONDecoder(strict=False)
    for start in list(re.finditer(r'\{\s*"|\[\s*\{', text))[:_MOST_STARTS]:
        try:
            value = decoder.raw_decode(text, start.start())[0]
        except (ValueError, RecursionError):
            continue
        if isinstance(value, dict) and "tasks" in value:
            return value
        if isinstance(value, list) and "id" in value[0]:
            return {"tasks": value}
    return None


def whole_plan(proposed: Sequence[Task], finished: Sequence[Task]) -> tuple[Task, ...]:
    """The finished tasks as they were, then the others. Raises `BadPlan`. Call it in a thread."""
    titles = {task.id: task.title for task in finished}
    new = [task for task in proposed if task.id not in titles]
    kept = [replace(task, depends_on=tuple(name for name in task.depends_on if name in titles)) for task in finished]
    faults = [
        Message(
            "Repeated id: {id!r} is the finished task {title!r}. New work needs a new id.",
            id=task.id,
            title=titles[task.id],
        )
        for task in proposed
        if titles.get(task.id, task.title) != task.title
    ]
    faults += [
        Message("Task {id!r} needs a title, and an id of 1 to 64 printable characters.", id=one_line(task.id, 50))
        for task in new
        if not (task.title and 0 < len(task.id) <= 64 and task.id.isprintable())
    ]
    faults += graph.faults([*kept, *new]) if new else [Message("It has no tasks to run.")]
    if faults:
        raise BadPlan(faults)
    return (*kept, *new)
