"""Runs the full-screen session, and leaves the terminal and the agent in order however it ends."""

import asyncio
import os
import signal
import sys

from jace.agent_core.agent import Agent
from jace.app.tui import input_methods


def run_tui(agent: Agent) -> int:
    """Start the agent, show it and close it. Returns the exit code; raises `JaceError` when it cannot start."""
    input_methods.before_import()
    input_methods.prepare()
    # By its convention an empty NO_COLOR is not set, but Textual takes it to be.
    if os.environ.get("NO_COLOR") == "":
        del os.environ["NO_COLOR"]
    return asyncio.run(_run(agent))


async def _run(agent: Agent) -> int:
    from jace.app.tui.app import JaceApp

    try:
        # A resumed session needs its features to be read, and a sandbox that cannot work must stop the launch.
        if agent.has_turns or agent.config.settings.commands.sandbox:
            await agent.start()
        agent.greet()
        app = JaceApp(agent)
        if sys.platform != "win32":
            for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
                asyncio.get_running_loop().add_signal_handler(number, app.exit, None, 128 + number)
        await app.run_async(mouse=agent.config.settings.ui.mouse)
    finally:
        await agent.close()
    return app.return_code or 0
