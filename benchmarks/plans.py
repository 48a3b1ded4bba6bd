"""A plan's wall time against its critical path, the cost of 200 tasks, and the time to cancel."""

import asyncio
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from jace.agent_core.agent import Agent
from jace.agent_core.events.board import BoardEnded, BoardSet
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from support.commands import until
from support.model_server import ModelServer
from support.plans import Cast, held, submit, task

# By id, seconds and dependencies. Run level by level it would take 7 s, and one by one 11.5 s.
GRAPH = {
    "slow": (3.0, ""),
    "a": (1.0, ""),
    "b": (1.0, "a"),
    "c": (1.0, "b"),
    "wide": (2.0, "a"),
    "side": (1.5, ""),
    "end": (1.0, "slow c wide"),
    "last": (1.0, "side b"),
}


def critical_path(name: str) -> float:
    seconds, after = GRAPH[name]
    return seconds + max(map(critical_path, after.split()), default=0.0)


async def run_plan(agent: Agent, cast: Cast, tasks: list[dict[str, Any]]) -> float:
    """Seconds from the approval to the end."""
    cast.script("planner", submit(*tasks))
    summary = await agent.send("Go.", "plan")
    assert summary.status == "success", summary.reason
    *_, began, ended = (event.time for event in agent.stored() if isinstance(event, BoardSet | BoardEnded))
    return ended - began


async def cancel(agent: Agent, cast: Cast) -> float:
    names = [f"held{number}" for number in range(4)]
    cast.script("planner", submit(*map(task, names)))
    for name in names:
        cast.script(name, held())
    turn = asyncio.create_task(agent.send("Go.", "plan"))
    await until(lambda: all(cast.requests[name] for name in names))
    began = time.monotonic()
    agent.cancel()
    await turn
    return time.monotonic() - began


async def _measure(server: ModelServer, folder: Path) -> dict[str, float]:
    environ = {"PATH": os.environ["PATH"], "HOME": str(folder), "JACE_BASE_URL": server.url, "JACE_MODEL": "scripted"}
    cast = Cast(server)
    for name, (seconds, _) in GRAPH.items():
        cast.script(name, lambda _, seconds=seconds: time.sleep(seconds) or "Done.")
    async with Agent(load(Origin(folder, environ)), answers="yes") as agent:
        wall = await run_plan(agent, cast, [task(name, *after.split()) for name, (_, after) in GRAPH.items()])
        many = [task(f"t{n}", *(f"t{n - back}" for back in (5, 7) if n >= back)) for n in range(200)]
        return {
            "wall_over_critical_path": wall / max(map(critical_path, GRAPH)),
            "seconds_for_200_tasks": await run_plan(agent, cast, many),
            "cancel_seconds": await cancel(agent, cast),
        }


def measure() -> dict[str, float]:
    with ModelServer() as server, tempfile.TemporaryDirectory() as name:
        return asyncio.run(_measure(server, Path(name)))


if __name__ == "__main__":
    for label, figure in measure().items():
        print(f"{label}: {figure:.3f}")
