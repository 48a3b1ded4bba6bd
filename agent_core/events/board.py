"""The task board, and the agents that work on it."""

from typing import Literal

from jace.agent_core.events import Event, Status
from jace.agent_core.events.tasks import Task, TaskState


class BoardSet(Event, frozen=True, kw_only=True):
    """All the tasks of a board. Set again, as by a replan, the tasks whose ids remain keep their states."""

    board: str
    kind: Literal["plan", "team", "todo"]
    goal: str
    tasks: tuple[Task, ...]


class TaskChanged(Event, frozen=True, kw_only=True):
    board: str
    task: str
    state: TaskState
    worker: str = ""
    """The id of the agent that has it."""
    attempt: int = 1
    note: str = ""
    """Its result, or why it is not done."""


class BoardEnded(Event, frozen=True, kw_only=True):
    board: str
    status: Status


class AgentStarted(Event, frozen=True, kw_only=True):
    """The event's own agent begins to work, or wakes. A sub-agent's id is `<parent's id>/<call id>`."""

    name: str
    role: Literal["planner", "worker", "reviewer", "teammate", "sub-agent"]
    board: str = ""
    task: str = ""


class AgentEnded(Event, frozen=True, kw_only=True):
    status: Status
    note: str = ""
