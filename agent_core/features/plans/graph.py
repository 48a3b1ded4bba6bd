"""Checks and orders a graph of tasks. networkx is slow to import, so call these in a thread."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from jace.agent_core.events.tasks import Task
from jace.agent_core.text.language import Message

if TYPE_CHECKING:
    import networkx as nx


def faults(tasks: Sequence[Task]) -> list[Message]:
    """Each repeated id, unknown dependency and cycle, by name."""
    import networkx as nx

    uses = Counter(task.id for task in tasks)
    found = [
        Message("Repeated id: {name!r} is the id of {times} tasks.", name=name, times=times)
        for name, times in uses.items()
        if times > 1
    ]
    found += [
        Message("Unknown dependency: task {id!r} depends on {other!r}, which is not a task.", id=task.id, other=other)
        for task in tasks
        for other in task.depends_on
        if other not in uses
    ]
    graph = _graph(tasks).reverse()
    for group in nx.strongly_connected_components(graph):
        first = next(iter(group)) if len(group) == 1 else next(name for name in uses if name in group)
        if len(group) > 1 or graph.has_edge(first, first):
            ring = [name for name, _ in nx.find_cycle(graph.subgraph(group), first)]
            found.append(
                Message("Dependency cycle: {ring} (each depends on the next).", ring=" -> ".join([*ring, ring[0]]))
            )
    return found


def in_order(tasks: Sequence[Task]) -> list[str]:
    """The ids of a graph without faults, each after its dependencies and otherwise as listed."""
    import networkx as nx

    places = {task.id: place for place, task in enumerate(tasks)}
    return list(nx.lexicographical_topological_sort(_graph(tasks), key=places.__getitem__))


def chain_lengths(tasks: Sequence[Task]) -> dict[str, int]:
    """By id, in the order of `in_order`, how many tasks must still run one after another once that one starts."""
    graph, order = _graph(tasks), in_order(tasks)
    lengths = dict.fromkeys(order, 0)
    for name in reversed(order):
        lengths[name] = 1 + max((lengths[later] for later in graph.successors(name)), default=0)
    return lengths


def _graph(tasks: Sequence[Task]) -> "nx.DiGraph[str]":
    import networkx as nx

    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from(task.id for task in tasks)
    graph.add_edges_from((other, task.id) for task in tasks for other in task.depends_on)
    return graph
