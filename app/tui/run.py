"""Runs the full-screen session, and leaves the terminal and the agent in order however it ends."""

import asyncio
import contextlib
import shlex
import signal
import sys
from pathlib import Path

from textual import _xterm_parser

from jace.agent_core.agent import Agent
from jace.agent_core.text import printable
from jace.app.tui.app import JaceApp


def run_tui(agent: Agent) -> int:
    """Start the agent, show it and close it. Returns the exit code; raises `JaceError` when it cannot start."""
    # An input method commits a whole phrase as one key sequence, far longer than Textual waits for.
    _xterm_parser._MAX_SEQUENCE_SEARCH_THRESHOLD = 4096
    return asyncio.run(_run(agent))


async def _run(agent: Agent) -> int:
    try:
        await agent.start()
        app = JaceApp(agent)
        if sys.platform != "win32":
            for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, app.exit, None, 128 + number)
        await app.run_async()
    finally:
        await agent.close()
    if agent.has_turns:
        root = agent.config.root
        folder = "" if root == Path.cwd() else f" {shlex.quote(printable(str(root)))}"
        # After a hang-up there is no terminal to print to.
        with contextlib.suppress(OSError):
            print(f"Carry on with: jace-tui --continue{folder}", flush=True)
    return app.return_code or 0
