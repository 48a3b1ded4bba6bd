"""Runs the full screen, and leaves the terminal and the sessions in order however it ends."""

import asyncio
import logging
import os
from typing import TYPE_CHECKING

from jace.app import launch
from jace.app.signals import on_signals
from jace.app.tui.look import Look, look_of

if TYPE_CHECKING:
    from jace.agent_core.protocol import SessionProtocol
    from jace.agent_core.settings.config import Config
    from jace.app.host.start import StartedHost
    from jace.app.tui.app import JaceApp

_FIRST_KEYS_SECONDS = 0.025
"""How long the panes wait after the first frame, since loading them doubles the time of an echo."""
_TERMINAL_SECONDS = 1
_HUNG_UP = 129


def run_tui(session: "SessionProtocol", config: "Config") -> int:
    """Start a session of this process, show it and close it. Returns the exit code."""
    from jace.agent_core.llm.client import preload

    async def opened() -> "SessionProtocol":
        asyncio.get_running_loop().run_in_executor(None, preload)
        return session

    return asyncio.run(_show(load_screen()(look_of(config), opened)))


def run_tui_in_host(started: "StartedHost", look: Look) -> "JaceApp":
    """Show a host's session, and take typing while the host still loads. Returns the App once it has ended."""
    from jace.app.tui.sessions import connected

    async def opened() -> "SessionProtocol":
        await asyncio.sleep(_FIRST_KEYS_SECONDS)
        return await connected(started)

    # The host keeps the debug log. Without a handler, Python would print to the terminal.
    logging.getLogger("jace").addHandler(logging.NullHandler())
    app = load_screen()(look, opened, started.options)
    asyncio.run(_show(app))
    return app


def load_screen() -> "type[JaceApp]":
    """Import the App, after setting the variables that Textual reads when it is first imported."""
    # Textual holds a change back until its next frame, which at its own 60 a second would be most of an echo.
    ours = {"TEXTUAL_FPS": "500"}
    if os.environ.get("TERM_PROGRAM") == "iTerm.app" or os.environ.get("LC_TERMINAL") == "iTerm2":
        # Under the kitty keyboard protocol, iTerm2 delivers nothing from an input method.
        ours["TEXTUAL_DISABLE_KITTY_KEY"] = "1"
    # By its convention an empty NO_COLOR is not set, but Textual takes it to be.
    if os.environ.get("NO_COLOR") == "":
        del os.environ["NO_COLOR"]
    added = {name: value for name, value in ours.items() if name not in os.environ}
    os.environ.update(added)
    from jace.app.tui.app import JaceApp
    from jace.widgets.textual_fixes import install_key_parser

    for name in added:  # Or the agent's commands would inherit them.
        del os.environ[name]
    install_key_parser()
    return JaceApp


async def _show(app: "JaceApp") -> int:
    """Raises the `JaceError` that kept the first session from starting."""
    on_signals(lambda number: app.exit(None, 128 + number), "SIGTERM", "SIGHUP", "SIGINT", "SIGQUIT")
    # A program that is not in the terminal's session, as under setsid, gets no hang-up.
    watching, collecting = asyncio.create_task(_watch(app)), asyncio.create_task(_collect_garbage(app))
    try:
        await app.run_async(mouse=app.look.mouse)
    finally:
        watching.cancel()
        collecting.cancel()
        await app.sessions.leave()
    if app.sessions.failure:
        raise app.sessions.failure
    return app.return_code or 0


async def _watch(app: "JaceApp") -> None:
    while os.isatty(0):
        await asyncio.sleep(_TERMINAL_SECONDS)
    app.exit(None, _HUNG_UP)


async def _collect_garbage(app: "JaceApp") -> None:
    """Begins once the first session has loaded."""
    await asyncio.sleep(_TERMINAL_SECONDS)
    while not app.view.connected:
        await asyncio.sleep(_TERMINAL_SECONDS)
    from jace.app.tui.garbage import collect_garbage

    launch.settle()
    await collect_garbage(lambda: app.at_home)
