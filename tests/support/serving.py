"""The real HTTP server in the test's own loop, and a client that reads its streams."""

import asyncio
import json
from contextlib import aclosing, asynccontextmanager
from typing import NamedTuple

import httpx2

from jace.app.server.run import Server, listen

KEY = "k3y-0123456789abcdef"


class Frame(NamedTuple):
    name: str
    data: dict
    id: int | None


async def frames(response):
    fields = {}
    async for line in response.aiter_lines():
        if line:
            name, _, value = line.partition(": ")
            fields[name] = value
        elif "data" in fields:
            yield Frame(fields["event"], json.loads(fields["data"]), int(fields["id"]) if "id" in fields else None)
            fields = {}


def named(found, name):
    return [frame.data for frame in found if frame.name == name]


def text_of(found):
    return "".join(data["text"] for data in named(found, "text_delta"))


class Api(httpx2.AsyncClient):
    def __init__(self, url):
        headers = {"Authorization": f"Bearer {KEY}"}
        super().__init__(base_url=url, headers=headers, timeout=60, limits=httpx2.Limits(), verify=False)

    async def data(self, method, path, **body):
        response = await self.request(method, path, json=body or None)
        assert response.is_success, response.text
        return response.json()

    async def thread(self, message=None):
        """The path of a new thread, in which the message's turn has started."""
        path = f"/v1/threads/{(await self.data('POST', '/v1/threads'))['id']}"
        if message:
            await self.data("POST", f"{path}/turns", message=message)
        return path

    async def read(self, thread, until="turn_ended", after=0):
        """The frames up to the first of that name. Then the client drops."""
        found = []
        async with (
            self.stream("GET", f"{thread}/events", headers={"Last-Event-ID": str(after)}) as response,
            aclosing(frames(response)) as stream,
        ):
            async for frame in stream:
                found.append(frame)
                if frame.name == until:
                    return found
        raise AssertionError(f"The stream ended without {until}: {response.status_code} {found}")

    async def chat(self, message, **fields):
        return await self.data("POST", "/api/chat", message=message, **fields)

    async def chat_stream(self, message, **fields):
        async with self.stream("POST", "/api/chat/stream", json={"message": message, **fields}) as response:
            return [frame async for frame in frames(response)]


@asynccontextmanager
async def serving(config, yes=False):
    server = Server(config, yes)
    with listen(0) as listener:
        running = asyncio.create_task(server.serve([listener]))
        try:
            async with Api(f"http://127.0.0.1:{listener.getsockname()[1]}") as api:
                api.threads = server.threads
                yield api
        finally:
            server.should_exit = True
            await running
