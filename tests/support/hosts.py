"""Real hosts, and their clients in this process."""

import asyncio
import os
from contextlib import aclosing, suppress
from pathlib import Path

import psutil

from jace.app import flags
from jace.app.host import registry
from jace.app.host.client import connect
from jace.app.host.start import start_host


def live():
    return registry.live_sessions(Path(os.environ.get("JACE_HOME") or Path.home() / ".jace"))


async def hosted(project, *arguments):
    return await asyncio.to_thread(connect, start_host(flags.parse("jace", ["-C", str(project), *arguments])))


async def state_when(session, test):
    async with aclosing(session.events(None, pace=0)) as batches:
        async for batch in batches:
            if test(batch.state):
                return batch.state
    raise AssertionError("The session closed first")


async def eventually(test):
    async with asyncio.timeout(30):
        while not (result := test()):
            await asyncio.sleep(0.01)
    return result


def runs(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False
