"""Reads a plan as a model or the user wrote it, and names what is wrong with it."""

import json
import re
from collections.abc import Sequence
from typing import Annotated, Any, get_args

from msgspec.structs import replace
from pydantic import AliasChoices, BeforeValidator, Field, ValidationError, model_validator

from jace.agent_core.errors import ToolError
from jace.agent_core.events.data import parse_json
from jace.agent_core.events.tasks import Task, TaskType
from jace.agent_core.features.plans import graph
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message
from jace.agent_core.tools.base import Arguments

_MOST_FAULTS = 20
_MOST_STARTS = 200


class BadPlan(ToolError):
    def __init__(self, faults: Sequence[str | Message]) -> None:
        super().__init__(Message.joined("\n", [Message("The plan is not valid."), *faults[:_MOST_FAULTS]]))


def _as_id(value: Any) -> Any:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return " ".join(str(value).split()) if type(value) in (int, float, str) else value


def _as_ids(value: Any) -> Any:
    return [name for name in str(value).split(",") if name.strip()] if type(value) in (int, str) else value


def _as_type(value: Any) -> Any:
    """Normalise a task's type, so that `FILE_READ` becomes `read`."""
    return next((kind for kind in get_args(TaskType) if kind in str(value).lower()), value)


def from_json_text(value: Any) -> Any:
    """Parse a value that is JSON text, since some models send a list that way."""
    return parse_json(value) if isinstance(value, str) else value


Id = Annotated[str, BeforeValidator(_as_id)]


class Proposed(Arguments):
    id: Id
    title: str
    description: str = Field(default="", description="All that its worker must know")
    depends_on: Annotated[list[Id], BeforeValidator(_as_ids)] = Field(
        default=[], validation_alias=AliasChoices("depends_on", "dependencies")
    )
    type: Annotated[TaskType, BeforeValidator(_as_type)] = "write"
    check: str = Field(default="", description="A shell command that must pass")
    worktree: bool = Field(default=False, description="Work in a git worktree of its own")

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        given = {name: inner for name, inner in value.items() if inner not in (None, "")}
        return {"title": one_line(str(given["description"]), 60), **given} if "description" in given else given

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


class Proposal(Arguments):
    tasks: Annotated[list[Proposed], BeforeValidator(from_json_text)]


def read_tasks(value: Any) -> tuple[Task, ...]:
    """Read the tasks from `{"tasks": [...]}`. Raises `BadPlan` if that is not its shape."""
    try:
        return tuple(proposed.task() for proposed in Proposal.model_validate(value).tasks)
    except ValidationError as error:
        raise BadPlan([f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()]) from None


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
