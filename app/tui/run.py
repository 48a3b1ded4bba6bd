"""Runs the full-screen session, and leaves the terminal and the session in order however it ends."""

import asyncio
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from jace.app import launch
from jace.app.signals import on_signals
from jace.app.tui.first_frame import FirstFrame, remember

if TYPE_CHECKING:
    from jace.agent_core.protocol import SessionProtocol
    from jace.agent_core.settings.config import Config
    from jace.app.tui.app import JaceApp
    from jace.app.tui.link import Link

_REMEMBER_AFTER = 0.5
"""Seconds, by which the first frame is drawn."""


def run_tui(session: "SessionProtocol", config: "Config") -> int:
    """Start the session, show it and close it. Returns the exit code; raises `JaceError` when it cannot start."""
    _prepare()
    return asyncio.run(_run(session, config))


def run_tui_early(frame: FirstFrame, open_session: "Callable[[], tuple[SessionProtocol, Config]]") -> int:
    """Like `run_tui`, but the user can type while a thread opens the session."""
    _prepare()
    return asyncio.run(_run_early(frame, open_session))


def _prepare() -> None:
    """Set Textual's variables, which it reads once when it is first imported, and install the key parser."""
    if os.environ.get("TERM_PROGRAM") == "iTerm.app" or os.environ.get("LC_TERMINAL") == "iTerm2":
        # Under the kitty keyboard protocol, iTerm2 delivers nothing from an input method.
        os.environ.setdefault("TEXTUAL_DISABLE_KITTY_KEY", "1")
    # By its convention an empty NO_COLOR is not set, but Textual takes it to be.
    if os.environ.get("NO_COLOR") == "":
        del os.environ["NO_COLOR"]
    from jace.widgets.textual_fixes import install_key_parser

    install_key_parser()


async def _run(session: "SessionProtocol", config: "Config") -> int:
    from jace.app.tui.app import JaceApp

    try:
        return await _show(JaceApp(await _link(session, config)))
    finally:
        await session.close()


async def _run_early(frame: FirstFrame, open_session: "Callable[[], tuple[SessionProtocol, Config]]") -> int:
    from jace.app.tui.app import JaceApp

    app = JaceApp(frame)
    showing = asyncio.create_task(_show(app))
    drawn = asyncio.create_task(app.drawn.wait())
    await asyncio.wait([showing, drawn], return_when=asyncio.FIRST_COMPLETED)
    if showing.done():
        return showing.result()
    session = None
    try:
        await launch.first_keys()
        session, config = await asyncio.to_thread(open_session)
        app.call_later(app.connect, await _link(session, config))
        return await showing
    finally:
        if not showing.done():
            app.exit()
            await showing
        if session:
            await session.close()


async def _link(session: "SessionProtocol", config: "Config") -> "Link":
    from jace.app.tui.link import Link

    # A resumed session needs its features to be read, and a sandbox that cannot work must stop the launch.
    if (await session.state()).turns or config.settings.commands.sandbox:
        await session.start()
    state = await session.state()
    if not state.turns:
        events = [event async for batch in session.events(until="now", pace=0) for event in batch.events]
        loop = asyncio.get_running_loop()
        loop.call_later(_REMEMBER_AFTER, loop.run_in_executor, None, remember, config, events, time.time())
    return Link(session, config, state)


async def _show(app: "JaceApp") -> int:
    on_signals(lambda number: app.exit(None, 128 + number), "SIGTERM", "SIGHUP", "SIGINT", "SIGQUIT")
    await app.run_async(mouse=app.look.mouse)
    return app.return_code or 0
