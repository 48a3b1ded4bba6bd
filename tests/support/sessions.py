"""A `Session` whose every argument and result passes through JSON, as it would over a socket."""

import inspect
from contextlib import aclosing
from functools import cache
from typing import get_type_hints

import msgspec

from jace.agent_core.events.client import Batch
from jace.agent_core.events.data import encode
from jace.agent_core.session import Session
from jace.agent_core.storage import codec
from jace.app.commands import terminal_commands

hints = cache(get_type_hints)


def through_json(value, kind):
    return msgspec.json.decode(encode(value), type=kind)


class WiredSession:
    """Use it in place of `Session(agent)`. It has the public calls and nothing else."""

    def __init__(self, held):
        """`held` is a session, or an agent, which gets one with the terminal's commands."""
        self.__session = held if isinstance(held, Session) else Session(held, terminal_commands(held.config))

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        method, types = getattr(self.__session, name), hints(getattr(Session, name))

        async def call(*args, **options):
            given = inspect.signature(method).bind(*args, **options).arguments
            result = await method(**{key: through_json(value, types[key]) for key, value in given.items()})
            return through_json(result, types["return"])

        return call

    def preload(self):
        self.__session.preload()

    async def query(self, name, kind, /, **arguments):
        return through_json(await self.__session.query(name, kind, **through_json(arguments, dict)), kind)

    async def events(self, *args, **options):
        batches = self.__session.events(*through_json(args, list), **through_json(options, dict))
        async with aclosing(batches):
            async for batch in batches:
                events = tuple(codec.decode(encode(event)) for event in batch.events)
                assert None not in events
                yield Batch(state=through_json(batch.state, type(batch.state)), events=events, more=batch.more)


def wire_new_sessions(monkeypatch):
    """Make each session that a front end opens by itself a `WiredSession`."""
    create = Session.create
    monkeypatch.setattr(Session, "create", lambda *args, **options: WiredSession(create(*args, **options)))
