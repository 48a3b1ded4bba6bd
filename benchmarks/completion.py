"""How quickly `@path` completion answers in a project of 100,000 files, and how long it holds up the event loop."""

import asyncio
import itertools
import statistics
import tempfile
import time
from pathlib import Path

from jace.agent_core.agent import Agent
from jace.agent_core.commands.completion import complete
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load

WORDS = ("account", "billing", "cart", "delivery", "export", "gateway", "invoice", "order", "search", "用户")
QUERIES = ("cart_order_search", "gwinv", "billing/export/cart", "用户_cart", "no such file zzz")


def measure() -> dict[str, float]:
    """In milliseconds. Each query is typed key by key."""
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder, "project").resolve()
        for place in itertools.product(WORDS, repeat=3):
            project.joinpath(*place).mkdir(parents=True)
            for first, second in itertools.product(WORDS, repeat=2):
                project.joinpath(*place, f"{first}_{second}_{place[0]}.py").touch()
        (project / ".gitignore").write_text("*.pyc\nbuild/\n")
        return asyncio.run(_measure(Agent(load(Origin(project, {"HOME": folder})))))


async def _measure(agent: Agent) -> dict[str, float]:
    pauses: list[float] = []

    async def watch_loop() -> None:
        while True:
            started = time.perf_counter()
            await asyncio.sleep(0.001)
            pauses.append(_since(started))

    async def answer(text: str) -> float:
        started = time.perf_counter()
        await complete(agent, text, len(text))
        return _since(started)

    async with agent:
        watching = asyncio.create_task(watch_loop())
        started = time.perf_counter()
        first = await answer("@")
        while (await complete(agent, "@", 1)).partial:
            await asyncio.sleep(0.2)
        listed = _since(started)
        keys = [await answer(f'@"{query[:length]}') for query in QUERIES for length in range(1, len(query) + 1)]
        watching.cancel()
    return {
        "completion_first_answer_ms": first,
        "completion_all_listed_ms": listed,
        "completion_key_median_ms": statistics.median(keys),
        "completion_key_worst_ms": max(keys),
        "completion_loop_pause_worst_ms": max(pauses),
    }


def _since(started: float) -> float:
    return (time.perf_counter() - started) * 1000


if __name__ == "__main__":
    for name, value in measure().items():
        print(f"{name}: {value:.1f}")
