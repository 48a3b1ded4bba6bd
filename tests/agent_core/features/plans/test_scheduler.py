import asyncio
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from jace.agent_core.engine.run import Ending
from jace.agent_core.events.board import Boards, BoardSet, TaskChanged
from jace.agent_core.events.tasks import FINISHED, Task
from jace.agent_core.features.plans import graph
from jace.agent_core.features.plans.scheduler import Scheduler, claim


@st.composite
def graphs(draw):
    tasks = []
    for number in range(draw(st.integers(1, 12))):
        before = draw(st.sets(st.integers(0, number - 1), max_size=3)) if number else ()
        tasks.append(Task(id=str(number), title="t", depends_on=tuple(map(str, sorted(before)))))
    return tuple(draw(st.permutations(tasks)))


MOVES = ["succeed"] * 4 + ["fail", "crash", "cancelled", "skipped", "pending", "claim"]
moves = st.lists(st.tuples(st.sampled_from(MOVES), st.integers(0, 99)), max_size=30)


class Rig:
    """A scheduler whose tasks end when they are told to."""

    def __init__(self, tasks, parallel):
        self.boards, self.parallel = Boards(), parallel
        self.boards.apply(BoardSet(board="b", kind="plan", goal="", tasks=tasks))
        self.board = self.boards.plan
        self.working, self.starts, self.retries, self.broken = {}, Counter(), Counter(), []
        self.scheduler = Scheduler(self.board, self.emit, lambda: parallel, lambda node: "own", self.work)

    def emit(self, event):
        if isinstance(event, TaskChanged) and event.state == "running":
            self.starts[event.task] += 1
            assert all(self.board.nodes[n].state in FINISHED for n in self.board.nodes[event.task].task.depends_on)
        self.boards.apply(event)
        self.scheduler.wake()
        return event

    async def work(self, node):
        if len(self.working) >= self.parallel or self.working.keys() & {node.task.id, *node.task.depends_on}:
            self.broken.append(node.task.id)
        self.working[node.task.id] = asyncio.get_running_loop().create_future()
        try:
            return await self.working[node.task.id]
        finally:
            await asyncio.sleep(0)
            del self.working[node.task.id]

    async def start(self):
        self.run = asyncio.create_task(self.scheduler.run())
        while not (self.working or self.run.done()):
            await asyncio.sleep(0)

    async def move(self, move, pick):
        node = list(self.board.nodes.values())[pick % len(self.board.nodes)]
        work = list(self.working.values())[pick % len(self.working)]
        if move == "crash":
            work.set_exception(RuntimeError("bug"))
        elif move in ("succeed", "fail"):
            work.set_result(Ending("success" if move == "succeed" else "failed"))
        elif move == "claim":
            if taken := claim(self.board, "teammate", self.emit):
                assert claim(self.board, "another", self.emit, taken.task.id) is None
                self.emit(taken.changed("b", "done"))
        elif node.state not in FINISHED:
            self.retries[node.task.id] += move == "pending"
            self.emit(node.changed("b", move))
        for _ in range(10):
            await asyncio.sleep(0)
        running = {name for name, node in self.board.nodes.items() if node.state == "running"}
        assert (running, self.broken) == (set(self.working), [])
        assert len(running) == self.parallel or not self.board.ready(), "a ready task waits beside a free place"


@given(graphs(), st.integers(1, 5), moves)
def test_all_that_can_run_does_so_once_and_in_order(tasks, parallel, moves):
    async def play():
        rig = Rig(tasks, parallel)
        await rig.start()
        for move in moves:
            if rig.working:
                await rig.move(*move)
        while rig.working:
            await rig.move("succeed", 0)
        await asyncio.wait_for(rig.run, 30)
        for name, node in rig.board.nodes.items():
            assert rig.starts[name] <= 1 + rig.retries[name]
            assert node.state not in ("pending", "running")
            if node.state == "blocked":
                assert any(rig.board.nodes[other].state not in FINISHED for other in node.task.depends_on)

    asyncio.run(play())


@given(graphs(), st.integers(1, 5), moves)
def test_a_cancel_leaves_nothing_running_and_keeps_what_is_done(tasks, parallel, moves):
    async def play():
        rig = Rig(tasks, parallel)
        await rig.start()
        for move in moves[:4]:
            if rig.working:
                await rig.move(*move)
        before = {name: node.state for name, node in rig.board.nodes.items()}
        rig.run.cancel()
        await asyncio.wait([rig.run])
        assert not rig.working
        assert {name: node.state for name, node in rig.board.nodes.items()} == {
            name: "cancelled" if state == "running" else state for name, state in before.items()
        }

    asyncio.run(play())


@given(graphs(), st.integers(0, 99))
def test_a_link_from_a_task_to_its_dependant_is_named_as_a_cycle(tasks, pick):
    assert graph.faults(tasks) == []
    if links := [(task.id, other) for task in tasks for other in task.depends_on]:
        later, earlier = links[pick % len(links)]
        looped = [Task(id=t.id, title="t", depends_on=t.depends_on + (later,) * (t.id == earlier)) for t in tasks]
        (fault,) = graph.faults(looped)
        assert f"{earlier} -> {later}" in str(fault)


async def test_with_too_few_places_the_longest_chain_starts_first():
    rig = Rig((Task(id="lone", title="t"), Task(id="a", title="t"), Task(id="b", title="t", depends_on=("a",))), 1)
    await rig.start()
    assert list(rig.working) == ["a"]
    rig.run.cancel()
    await asyncio.wait([rig.run])
