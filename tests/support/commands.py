"""Running commands through a real agent, and watching real processes."""

import asyncio
import contextlib
import secrets
import time
from pathlib import Path

import pytest

from support.model_server import Say, call

needs_proc = pytest.mark.skipif(not Path("/proc/self/cmdline").exists(), reason="finds processes through /proc")


async def until(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "Waited in vain."
        await asyncio.sleep(0.02)


class Sleepers:
    """As text, a `sleep` command whose processes can be told from all others on the machine."""

    def __init__(self):
        self._seconds = f"120.{secrets.randbelow(10**9)}"

    def __str__(self):
        return f"sleep {self._seconds}"

    def __len__(self):
        found = 0
        for path in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                found += (path / "cmdline").read_bytes() == f"sleep\0{self._seconds}\0".encode()
        return found


def when_exists(name):
    """A command that waits for a file."""
    return f"until [ -e {name} ]; do sleep 0.02; done"


def execute(command, **arguments):
    return Say(calls=[call("execute_command", command=command, **arguments)])


def job(**arguments):
    return Say(calls=[call("use_tool", name="job", arguments=arguments)])


async def result_of(agent, server, step):
    """Run a turn of one call, and return what the model got back."""
    server.script(step, "Done.")
    summary = await agent.send("Go on.")
    assert summary.status == "success", summary.reason
    return next(
        message["content"] for message in reversed(server.requests[-1]["messages"]) if message["role"] == "tool"
    )
