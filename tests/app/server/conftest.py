from contextlib import AsyncExitStack

import pytest

from support.serving import KEY, serving
from support.sessions import wire_new_sessions


@pytest.fixture
async def serve(server, make_config, monkeypatch):
    """`await serve({"server.body_bytes": 100}, yes=True)` starts a server on the scripted model."""
    wire_new_sessions(monkeypatch)
    async with AsyncExitStack() as stack:

        async def start(flags=None, yes=False, **variables):
            return await stack.enter_async_context(serving(make_config(flags, JACE_SERVER_KEY=KEY, **variables), yes))

        yield start


@pytest.fixture
async def api(serve):
    return await serve()
