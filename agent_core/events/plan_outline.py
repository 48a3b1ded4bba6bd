"""Lays a graph of tasks out as a tree, without hiding a dependency."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from jace.agent_core.events.tasks import Task
from jace.agent_core.text import one_line

_SHORT_ID = 5


@dataclass(frozen=True)
class Branch:
    task: Task
    name: str
    """What the tree calls it."""
    stem: str
    """The tree's lines before the task."""
    under: str
    """The tree's lines before anything that follows it."""
    after: str
    """Such as `after 2, 3`, unless the task depends on just the one that it hangs under."""


def outline(tasks: Sequence[Task], levels: int = 4, *, short: bool = False) -> list[Branch]:
    """Each task comes below all that it depends on, and hangs under the nearest task that they all descend from.

    With `short`, long ids give way to the tasks' places in the plan: `#3`.
    """
    numbered = short and any(len(task.id) > _SHORT_ID for task in tasks)
    names = {task.id: f"#{place}" if numbered else one_line(task.id) for place, task in enumerate(tasks, 1)}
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
            parents = listed([names.get(other, other) for other in task.depends_on])
            after = "" if task.depends_on == above[-1:] else f"after {parents}"
            under = margin + rail + ("│ " if children[path] else "  ")
            branches.append(Branch(task, names[task.id], margin + stem, under, after))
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
    """As near to the given order as dependencies allow. Tasks on a cycle come last."""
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
