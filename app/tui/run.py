"""Runs the full-screen session, and leaves the terminal and the agent in order however it ends."""

import asyncio
import os
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from jace.app import launch
from jace.app.signals import on_signals
from jace.app.tui.opening import FirstFrame, remember

if TYPE_CHECKING:
    from jace.agent_core.agent import Agent
    from jace.app.tui.app import JaceApp

_REMEMBER_AFTER = 0.5
"""Seconds, by which the first frame is drawn."""


def run_tui(agent: "Agent") -> int:
    """Start the agent, show it and close it. Returns the exit code; raises `JaceError` when it cannot start."""
    _prepare()
    return asyncio.run(_run(agent))


def run_tui_early(opening: FirstFrame, make_agent: "Callable[[], Agent]") -> int:
    """Like `run_tui`, but the user can type while a thread makes the agent."""
    _prepare()
    return asyncio.run(_run_early(opening, make_agent))


def _prepare() -> None:
    """Textual reads its variables once, when it is first imported."""
    if os.environ.get("TERM_PROGRAM") == "iTerm.app" or os.environ.get("LC_TERMINAL") == "iTerm2":
        # Under the kitty keyboard protocol, iTerm2 delivers nothing from an input method.
        os.environ.setdefault("TEXTUAL_DISABLE_KITTY_KEY", "1")
    # By its convention an empty NO_COLOR is not set, but Textual takes it to be.
    if os.environ.get("NO_COLOR") == "":
        del os.environ["NO_COLOR"]
    from jace.widgets.textual_fixes import install_key_parser

    install_key_parser()


async def _run(agent: "Agent") -> int:
    from jace.app.tui.app import JaceApp

    try:
        await _greet(agent)
        return await _show(JaceApp(agent))
    finally:
        await agent.close()


async def _run_early(opening: FirstFrame, make_agent: "Callable[[], Agent]") -> int:
    from jace.app.tui.app import JaceApp

    app = JaceApp(opening)
    showing = asyncio.create_task(_show(app))
    drawn = asyncio.create_task(app.drawn.wait())
    await asyncio.wait([showing, drawn], return_when=asyncio.FIRST_COMPLETED)
    if showing.done():
        return showing.result()
    agent = None
    try:
        await launch.first_keys()
        agent = await asyncio.to_thread(make_agent)
        await _greet(agent)
        app.call_later(app.connect, agent)
        return await showing
    finally:
        if not showing.done():
            app.exit()
            await showing
        if agent:
            await agent.close()


async def _greet(agent: "Agent") -> None:
    # A resumed session needs its features to be read, and a sandbox that cannot work must stop the launch.
    if agent.has_turns or agent.config.settings.commands.sandbox:
        await agent.start()
    agent.greet()
    if not agent.has_turns:
        with agent.events(after=0) as events:
            keep = partial(remember, agent.config, events.ready(), time.time())
        loop = asyncio.get_running_loop()
        loop.call_later(_REMEMBER_AFTER, loop.run_in_executor, None, keep)


async def _show(app: "JaceApp") -> int:
    on_signals(lambda number: app.exit(None, 128 + number), "SIGTERM", "SIGHUP", "SIGINT", "SIGQUIT")
    await app.run_async(mouse=app.look.mouse)
    return app.return_code or 0
