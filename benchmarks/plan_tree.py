"""What the review and the live tree of a plan of 200 tasks cost, in CPU time, on a screen of 160x48."""

import asyncio
import random
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from jace.agent_core.agent import Agent
from jace.agent_core.events.board import BoardEnded, BoardSet, TaskChanged
from jace.agent_core.events.questions import PlanReview
from jace.agent_core.events.tasks import Task
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.model_server import ModelServer
from support.screen import QUICK, using

TASKS = 200
SETTLES = 0.25
"""Seconds for a change to be drawn. The CPU time is what counts, so waiting costs nothing."""


def measure() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder, ModelServer() as server:
        project = Path(folder, "project")
        project.mkdir()
        variables = {"HOME": folder, "JACE_HOME": f"{folder}/.jace", "JACE_BASE_URL": server.url, "JACE_MODEL": "m"}
        return asyncio.run(_measure(Agent(load(Origin(project, variables, QUICK)), answers="ask")))


def _graph() -> tuple[Task, ...]:
    chance = random.Random(1)
    parents = (chance.sample(range(max(0, n - 12), n), min(n, chance.randint(1, 3))) for n in range(TASKS))
    return tuple(
        Task(id=str(n), title=f"Move module {n} 到新接口", depends_on=tuple(map(str, after)), check=f"pytest t{n}.py")
        for n, after in enumerate(parents)
    )


async def _cost(change: Callable[..., object], *arguments: object, wait: float = SETTLES) -> float:
    started = time.process_time()
    change(*arguments)
    await asyncio.sleep(wait)
    return (time.process_time() - started) * 1000


async def _measure(agent: Agent) -> dict[str, float]:
    tasks, figures = _graph(), {}
    async with agent, using(agent, (160, 48)) as user:

        async def keys() -> float:
            return median([await _cost(user.press, "down") for _ in range(15)])

        await asyncio.sleep(3)
        asking = asyncio.create_task(agent.ask(PlanReview(goal="Migrate", tasks=tasks)))
        figures["plan_review_open_ms"] = await _cost(lambda: None, wait=2)
        await user.is_asked("200 tasks")
        figures["plan_review_key_ms"] = await keys()
        asking.cancel()
        agent.emit(BoardSet(board="plan", kind="plan", goal="Migrate", tasks=tasks))
        # The commands load on first use, which is no cost of the tree.
        user.app.action_command("/agents")
        await user.sees("Plan  0/200", "No other agent")
        figures["plan_tree_open_ms"] = await _cost(user.press, "f5", wait=2)
        await user.sees("Revert")
        figures["plan_tree_key_ms"] = await keys()
        changes = (TaskChanged(board="plan", task=str(n), state="done") for n in range(15))
        figures["plan_tree_change_ms"] = median([await _cost(agent.emit, change) for change in changes])
        await _cost(agent.emit, BoardEnded(board="plan", status="cancelled"))
        figures["plan_tree_idle_ms_per_s"] = await _cost(lambda: None, wait=3) / 3
    return figures


if __name__ == "__main__":
    for name, value in measure().items():
        print(f"{name}: {value:.1f}")
