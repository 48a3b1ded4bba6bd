"""A host's process. Its arguments are the socket of its first client and that client's flags."""

import argparse
import json
import logging
import socket
import sys
import time
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

import msgspec

from jace.agent_core.errors import SessionBusy, SessionError
from jace.agent_core.events.data import encode
from jace.app import launch
from jace.app.cli import load_config
from jace.app.host.greeting import Failure, Greeting
from jace.app.host.start import first_client
from jace.app.tui.look import look_of

if TYPE_CHECKING:
    from jace.agent_core.settings.config import Config
    from jace.app.host.server import Host

_BUSY_SECONDS = 1.5
"""How long another host may hold a session without being listed, as it starts or ends."""


def main(client: socket.socket, options: argparse.Namespace) -> None:
    client.set_inheritable(False)
    with ExitStack() as stack:
        try:
            config = load_config(options)
            look = look_of(config, new_session=options.resume is None)
            client.sendall(encode(Greeting(look=msgspec.to_builtins(look))) + b"\n")
            opened = _open(config, options, stack)
        except Exception as error:
            opened = Greeting(failure=Failure.of(error))
        if isinstance(opened, Greeting):
            with suppress(OSError), client:
                client.sendall(encode(opened) + b"\n")
            return
        import asyncio  # Not sooner, since the first frame waits for the settings.

        try:
            asyncio.run(opened.run(client))
        except Exception:
            logging.getLogger("jace.app.host").exception("The host failed")
            raise


def _open(config: "Config", options: argparse.Namespace, stack: ExitStack) -> "Host | Greeting":
    """Open the session, or name the live one that the client should join."""
    if greeting := _elsewhere(config, options.resume):
        return greeting

    from jace.agent_core.commands.launch import serving
    from jace.app.host.client import agent_flags
    from jace.app.host.server import Host

    has_tasks = stack.enter_context(serving(config))
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            return Host(config, agent_flags(options), options.resume, has_tasks)
        except SessionBusy:
            if greeting := _elsewhere(config, options.resume):
                return greeting
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def _elsewhere(config: "Config", resume: str | None) -> Greeting | None:
    if resume is None:
        return None

    from jace.agent_core.storage.store import Store
    from jace.app.host import registry

    home, session_id = config.origin.default_home, resume
    live = registry.statuses(home)
    with suppress(SessionError):  # A live session without a turn is not stored.
        session_id = stored.id if (stored := Store(config, live=live).to_resume(resume)) else resume
    if session_id not in live:
        return None
    front_end = config.settings.ui.front_end
    return Greeting(session_id=session_id, front_end=front_end, home=registry.home_key(home), elsewhere=True)


if __name__ == "__main__":
    launch.begin()
    main(first_client(int(sys.argv[1])), argparse.Namespace(**json.loads(sys.argv[2])))
