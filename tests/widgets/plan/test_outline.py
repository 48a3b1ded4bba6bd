"""The tree of a graph tells the truth, and a draft stays a graph that can run."""

import contextlib
from graphlib import TopologicalSorter

from hypothesis import given
from hypothesis import strategies as st

from jace.agent_core.events.plan_text import outline
from jace.agent_core.events.questions import PlanReview
from jace.agent_core.events.tasks import Task
from jace.widgets.plan.draft import Draft


@st.composite
def graphs(draw):
    names = [str(number) for number in range(draw(st.integers(1, 12)))]
    parents = [
        draw(st.lists(st.sampled_from(names[:at]), unique=True, max_size=3)) if at else [] for at in range(len(names))
    ]
    return tuple(
        draw(st.permutations([Task(id=n, title=n, depends_on=tuple(p)) for n, p in zip(names, parents, strict=True)]))
    )


@given(graphs(), st.integers(0, 4))
def test_every_dependency_can_be_read_off_the_tree(tasks, levels):
    seen, above = set(), []
    for branch in outline(tasks, levels):
        above = above[: len(branch.stem) // 2]
        shown = branch.after.removeprefix("after ").split(", ") if branch.after else above[-1:]
        assert tuple(shown) == branch.task.depends_on
        assert seen >= set(shown)
        assert len(above) <= levels
        seen.add(branch.task.id)
        above.append(branch.task.id)
    assert len(seen) == len(tasks)


@given(graphs(), st.data())
def test_no_edit_leaves_a_cycle_or_a_dangling_link(tasks, data):
    draft = Draft(PlanReview(goal="", tasks=tasks))
    for _ in range(8):
        one, other = (data.draw(st.sampled_from(draft.tasks)).id for _ in range(2))
        with contextlib.suppress(ValueError):
            draft.delete(one) if data.draw(st.booleans()) else draft.toggle_link(one, other)
        graph = {task.id: task.depends_on for task in draft.tasks}
        assert set(TopologicalSorter(graph).static_order()) == set(graph) != set()
        assert draft.blank().id not in {task.id for task in tasks}


def test_tasks_keep_their_ids_however_long():
    tasks = [
        Task(id="last", title="", depends_on=("read_the_code", "2")),
        Task(id="read_the_code", title=""),
        Task(id="2", title=""),
    ]
    assert [each.after for each in outline(tasks)] == ["", "", "after read_the_code, 2"]
