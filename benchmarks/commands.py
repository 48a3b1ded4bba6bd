"""What a command costs Jace: the time to start one, memory under a flood of output, and the time to cancel."""

import asyncio
import os
import resource
import statistics
import tempfile
import time
from pathlib import Path

from jace.agent_core.agent import Agent
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.load import load

FLOODS = ("seq 1 100000000", "head -c 150000000 /dev/zero | tr '\\0' x")


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


async def timed(agent: Agent, command: str) -> float:
    started = time.monotonic()
    result = await agent.call("execute_command", {"command": command})
    assert not result.failed, result.text
    return time.monotonic() - started


async def main(folder: Path) -> None:
    environ = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    async with Agent(load(Origin(folder, environ))) as agent:
        print(f"true: {statistics.median([await timed(agent, 'true') for _ in range(21)]) * 1000:.0f} ms")
        for command in FLOODS:
            before = peak_megabytes()
            print(f"{command}: {await timed(agent, command):.1f} s, peak memory +{peak_megabytes() - before:.1f} MB")
        stubborn = asyncio.create_task(timed(agent, "trap '' TERM; sleep 60 & sleep 60"))
        await asyncio.sleep(1)
        started = time.monotonic()
        stubborn.cancel()
        await asyncio.wait([stubborn])
        print(f"cancelling a command that ignores TERM: {time.monotonic() - started:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        asyncio.run(main(Path(name)))
