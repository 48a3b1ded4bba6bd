"""The client's half of `!!COMMAND`: it has the terminal, so it runs what the session has judged and then records."""

import asyncio
import os
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path
from types import NoneType

from jace.agent_core.protocol import SessionProtocol
from jace.agent_core.text import printable
from jace.agent_core.text.language import tr
from jace.agent_core.workspace.shell import shell_command
from jace.app.external_editor import run_attached

_CANNOT_RUN = 126


async def run_in_terminal(
    session: SessionProtocol, command: str, aside: Callable[[], AbstractAsyncContextManager[None]], pause: bool = False
) -> None:
    """Run a command while the front end steps `aside`. With `pause`, a failure stays in view until Enter."""
    call_id, folder = await session.query("begin_in_terminal", tuple[str, str], command=command, pid=os.getpid())
    if not call_id:
        return
    code = None
    try:
        async with aside():
            print(f"$ {printable(command)}", flush=True)
            try:
                code = await run_attached(shell_command(command, os.environ, project=Path(folder)), os.environ, folder)
            except OSError as error:
                code = _CANNOT_RUN
                print(printable(tr("The command could not be run: {error}", error=error)), flush=True)
            if pause and code > 0:
                print("\n" + tr("It ended with status {code}. Press Enter to return.", code=code), flush=True)
                with suppress(OSError):
                    await asyncio.to_thread(os.read, 0, 1024)
    finally:
        await asyncio.shield(session.query("end_in_terminal", NoneType, call_id=call_id, code=code))
