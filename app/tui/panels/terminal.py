"""Hands the terminal to a `!!COMMAND`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from textual.app import SuspendNotSupported

from jace.agent_core.errors import JaceError
from jace.agent_core.events.client import Result
from jace.app.terminal_command import run_in_terminal
from jace.app.tui.app import JaceApp


async def show_terminal(app: JaceApp, result: Result) -> None:
    @asynccontextmanager
    async def aside() -> AsyncIterator[None]:
        # The agent works on meanwhile, and the batch keeps its output off the command's screen.
        with app.batch_update(), app.suspend():
            yield
        app.questions.show_anew()

    try:
        await run_in_terminal(app.session, result.data_as(str), aside, pause=True)
    except SuspendNotSupported:
        raise JaceError("This screen cannot hand its terminal to a command.") from None
