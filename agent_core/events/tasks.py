"""A task, as plans, teams and to-do lists have it."""

from typing import Literal

from jace.agent_core.events.data import Data

TaskType = Literal["read", "write", "command", "analysis", "verification"]
TaskState = Literal["pending", "running", "reviewing", "done", "failed", "blocked", "skipped", "cancelled", "reverted"]

ACTIVE: tuple[TaskState, ...] = ("running", "reviewing")
FINISHED: tuple[TaskState, ...] = ("done", "skipped")
"""The states that let a task's dependants start."""


class Task(Data, frozen=True, kw_only=True):
    id: str
    title: str
    description: str = ""
    depends_on: tuple[str, ...] = ()
    type: TaskType = "write"
    check: str = ""
    """A command that must pass before the task counts as done."""
    worktree: bool = False
    """Whether it works in a git worktree of its own."""
