"""One turn that reads fifty windows' worth of files, in windows of 8K, 32K and 200K."""

import asyncio
import gc
import itertools
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path
from typing import Any

from jace.agent_core.agent import Agent
from jace.agent_core.events.context import Compacted, Masked
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from support.model_server import ModelServer, Say, call

INSTRUCTION = "Read every file. Never touch b.py."
WINDOWS = 50


def measure() -> dict[str, float]:
    figures = {}
    for window in (8_000, 32_000, 200_000):
        with tempfile.TemporaryDirectory() as folder, ModelServer() as server:
            found = asyncio.run(_read_all(Path(folder).resolve(), server, window))
        figures |= {f"{window // 1000}K: {name}": value for name, value in found.items()}
    return figures


async def _read_all(home: Path, server: ModelServer, window: int) -> dict[str, float]:
    (project := home / "project").mkdir()
    numbers, read, lost = itertools.count(), 0, 0
    memory: list[float] = []

    def answer(body: dict[str, Any]) -> Say:
        nonlocal read, lost
        for kept in (server.requests, server.raw, server.headers):
            kept.clear()
        last = body["messages"][-1]
        if "replaced by your summary" in last["content"]:
            return Say("Some files were read.")
        lost += not any(INSTRUCTION in message.get("content", "") for message in body["messages"])
        read += len(last["content"]) // 4 if last["role"] == "tool" else 0
        if read // window >= len(memory):
            gc.collect()
            memory.append(tracemalloc.get_traced_memory()[0] / 1e6)
        if read >= WINDOWS * window:
            return Say("Done.")
        name = f"{next(numbers)}.py"
        (project / name).write_text("".join(f"value_{line} = compute({name!r}, {line})\n" for line in range(600)))
        return Say(calls=[call("read_file", path=name)])

    server.window, server.default = window, answer
    variables = {"HOME": str(home), "JACE_BASE_URL": server.url, "JACE_MODEL": "m", "JACE_CONTEXT_WINDOW": str(window)}
    started = time.perf_counter()
    tracemalloc.start()
    async with Agent(load(Origin(project, variables))) as agent:
        summary = await agent.send(INSTRUCTION)
        kinds = [type(event) for event in agent.stored()]
    tracemalloc.stop()
    if summary.status != "success":
        raise SystemExit(summary.reason)
    return {
        "steps": summary.steps,
        "maskings": kinds.count(Masked),
        "compactions": kinds.count(Compacted),
        "overflow errors": len(server.overflows),
        "requests without the instruction": lost,
        "peak MB in windows 11 to 30": max(memory[10:30]),
        "peak MB in windows 31 to 50": max(memory[30:]),
        "seconds": time.perf_counter() - started,
    }


if __name__ == "__main__":
    for name, value in measure().items():
        print(f"{name}: {value:.4g}")
