"""A plan under review, as the user edits it. An edit that cannot stand raises `ValueError` with the reason."""

import re
from graphlib import CycleError, TopologicalSorter
from itertools import count

import msgspec
from msgspec.structs import replace

from jace.agent_core.events.questions import Answer, PlanReview
from jace.agent_core.events.tasks import Task
from jace.agent_core.text.language import tr


class Draft:
    def __init__(self, review: PlanReview) -> None:
        self.review = review
        self._versions = [review.tasks]

    @property
    def tasks(self) -> tuple[Task, ...]:
        return self._versions[-1]

    @property
    def edited(self) -> bool:
        return self.tasks != self.review.tasks

    def editable(self, task_id: str) -> Task:
        if task_id in self.review.finished:
            raise ValueError(tr("Task {task} is finished, so it cannot be changed.", task=task_id))
        return self._find(task_id)

    def blank(self, after: str = "") -> Task:
        """A task to fill in and `put`. Its id is like the others, and was never in use."""
        used = {task.id for version in self._versions for task in version}
        numbered = re.fullmatch(r"(.*?)\d+", self.tasks[-1].id) if self.tasks else None
        names = (f"{numbered[1] if numbered else ''}{number}" for number in count(len(used) + 1))
        return Task(id=next(name for name in names if name not in used), title="", depends_on=(after,) if after else ())

    def put(self, task: Task) -> None:
        """Change a task, or add it."""
        if not task.title.strip():
            raise ValueError(tr("A task needs a title."))
        for other in task.depends_on:
            self._find(other)
        tasks = {each.id: each for each in self.tasks} | {task.id: task}
        try:
            TopologicalSorter({each.id: each.depends_on for each in tasks.values()}).prepare()
        except CycleError as error:
            raise ValueError(tr("That would make a cycle: {cycle}.", cycle=" → ".join(error.args[1]))) from error
        self._keep(tuple(tasks.values()))

    def toggle_link(self, task_id: str, other: str) -> None:
        task = self.editable(task_id)
        rest = tuple(name for name in task.depends_on if name != other)
        self.put(replace(task, depends_on=rest if other in task.depends_on else (*rest, other)))

    def delete(self, task_id: str) -> None:
        """Delete a task. Its dependants take over its dependencies, so that the order of the rest holds."""
        gone = self.editable(task_id)
        if all(task is gone or task.id in self.review.finished for task in self.tasks):
            raise ValueError(tr("This is the only task left to run. Cancel the plan instead."))

        def bridged(task: Task) -> Task:
            names = (new for old in task.depends_on for new in (gone.depends_on if old == task_id else (old,)))
            return replace(task, depends_on=tuple(dict.fromkeys(names)))

        self._keep(tuple(bridged(task) for task in self.tasks if task is not gone))

    def undo(self) -> None:
        if len(self._versions) == 1:
            raise ValueError(tr("There is no edit to undo."))
        self._versions.pop()

    def answer(self, choice: str, text: str = "") -> Answer:
        return Answer(
            choice=choice, text=text, data={"tasks": msgspec.to_builtins(self.tasks)} if self.edited else None
        )

    def _find(self, task_id: str) -> Task:
        for task in self.tasks:
            if task.id == task_id:
                return task
        raise ValueError(tr("There is no task {task}.", task=task_id))

    def _keep(self, tasks: tuple[Task, ...]) -> None:
        if tasks != self.tasks:
            self._versions.append(tasks)
