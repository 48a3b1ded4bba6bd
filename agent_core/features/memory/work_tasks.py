"""The user's own work tasks, which belong to the project and outlast every session."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from msgspec.structs import replace

from jace.agent_core.errors import JaceError
from jace.agent_core.events.data import Data
from jace.agent_core.events.features import WorkState
from jace.agent_core.events.tasks import Task
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.state_file import StateFile
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message


class WorkTask(Data, frozen=True, kw_only=True):
    id: str
    text: str
    state: WorkState = "open"
    note: str = ""
    parent: str = ""
    """The task that it is a part of, which cannot be done before it."""
    after: tuple[str, ...] = ()
    """The tasks that must be closed before it can start."""

    @property
    def closed(self) -> bool:
        return self.state in ("done", "abandoned")


class Work:
    """The tasks at one moment. A change returns those that it touched, and raises `JaceError` if it cannot be made."""

    def __init__(self, tasks: list[WorkTask]) -> None:
        self.tasks = {task.id: task for task in tasks}

    def get(self, name: str) -> WorkTask:
        if task := self.tasks.get(name.removeprefix("#")):
            return task
        raise JaceError("There is no task {name}. /task board --all lists them.", name=one_line(name, 40))

    def parts(self, parent: str) -> list[WorkTask]:
        return [task for task in self.tasks.values() if task.parent == parent]

    def outline(self, parent: str = "", depth: int = 0) -> Iterator[tuple[int, WorkTask]]:
        """Each task with its depth, followed by its parts."""
        for task in self.parts(parent):
            yield depth, task
            yield from self.outline(task.id, depth + 1)

    def depends_on(self, task: WorkTask) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*task.after, *(part.id for part in self.parts(task.id))]))

    def waits_for(self, task: WorkTask) -> list[str]:
        return [other for other in self.depends_on(task) if not self.get(other).closed]

    def add(self, text: str, parent: str = "") -> list[WorkTask]:
        whole = self.get(parent) if parent else None
        if whole and whole.closed:
            raise JaceError(
                "Task {id} is done. Open it again with /task start {id}."
                if whole.state == "done"
                else "Task {id} is abandoned. Open it again with /task start {id}.",
                id=whole.id,
            )
        number = max((int(name) for name in self.tasks if name.isdecimal()), default=0) + 1
        return self._put(WorkTask(id=str(number), text=text, parent=whole.id if whole else ""))

    def move(self, name: str, state: WorkState, note: str) -> list[WorkTask]:
        """Change a task's state. Abandoning a task abandons its open parts too."""
        task = self.get(name)
        waiting = [other for other in self.waits_for(task) if state == "done" or other in task.after]
        if waiting and state in ("in-progress", "done"):
            raise JaceError(
                "Task {id} waits for {waiting}, which must be done or abandoned first.",
                id=task.id,
                waiting=", ".join(waiting),
            )
        parts = [part for _, part in self.outline(task.id) if state == "abandoned" and not part.closed]
        note = note or (task.note if state == task.state else "")
        return self._put(replace(task, state=state, note=note), *(replace(part, state=state) for part in parts))

    def link(self, name: str, others: list[str]) -> list[WorkTask]:
        """Set what a task comes after."""
        from jace.agent_core.features.plans.graph import faults

        changed = self._put(replace(self.get(name), after=tuple(dict.fromkeys(self.get(one).id for one in others))))
        graph = [Task(id=task.id, title=task.text, depends_on=self.depends_on(task)) for task in self.tasks.values()]
        if found := faults(graph):
            raise JaceError("{faults} Nothing was changed.", faults=Message.joined(" ", found))
        return changed

    def _put(self, *tasks: WorkTask) -> list[WorkTask]:
        self.tasks.update((task.id, task) for task in tasks)
        return list(tasks)


class WorkFile:
    """The file of a project's work tasks. Several processes may use it at once. Call its methods in a thread."""

    def __init__(self, config: Config) -> None:
        self._file = StateFile(config.folder("state") / "tasks" / f"{config.project_key}.json")

    def read(self) -> Work:
        return self._parsed(self._file.read())

    @contextmanager
    def edit(self) -> Iterator[Work]:
        with self._file.edit() as data:
            yield (work := self._parsed(data))
            data["tasks"] = msgspec.to_builtins(list(work.tasks.values()))

    def still_open(self) -> str:
        """The open tasks, as text for the model."""
        try:
            tasks = [task for task in self.read().tasks.values() if not task.closed]
        except JaceError:
            return ""
        lines = [
            f"- {task.id} [{task.state}] {one_line(task.text)} {one_line(task.note and f'({task.note})')}".rstrip()
            for task in tasks
        ]
        return "\n".join(["The user's open work tasks:", *lines]) if lines else ""

    def _parsed(self, data: dict[str, Any]) -> Work:
        return Work(self._file.shaped(data.get("tasks", []), list[WorkTask]))
