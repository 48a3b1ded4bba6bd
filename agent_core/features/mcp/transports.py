"""MCP's transports: HTTP, and stdio on processes that, unlike the SDK's, die with Jace however it dies."""

import asyncio
import json
import math
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import anyio
import httpx2
from mcp.client.oauth import OAuthError, OAuthUnavailableError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp_types import REQUEST_TIMEOUT, ErrorData, JSONRPCError, JSONRPCRequest, jsonrpc_message_adapter

from jace.agent_core.errors import SettingsError
from jace.agent_core.features.mcp.entry import Entry
from jace.agent_core.features.mcp.log import CannotStart, Log, cause, in_words
from jace.agent_core.features.mcp.oauth import authorisation
from jace.agent_core.features.mcp.server import Server
from jace.agent_core.llm.proxies import AsyncTransport
from jace.agent_core.settings.config import Config
from jace.agent_core.text.language import Message, marked
from jace.agent_core.workspace.process import Process
from jace.agent_core.workspace.programs import find_program
from jace.agent_core.workspace.shell import environment

_LONGEST_MESSAGE = 256 << 20
_SECONDS_TO_LEAVE = 0.3
_PROBE_SECONDS = 3
"""The wait for the revision probe. At the SDK's 10, an older server that ignores it misses the first request."""
_LARGEST_EVENT = 256 << 20
_ADVICE = {
    401: marked('Check the token in its "headers".'),
    403: marked('Check the token in its "headers".'),
    404: marked('Check its "url".'),
    405: marked('Check its "url". An older server needs "type": "sse".'),
}


@asynccontextmanager
async def stdio(
    entry: Entry, config: Config, log: Log, lost: Callable[[Message], None]
) -> AsyncIterator[tuple[Any, Any]]:
    loop = asyncio.get_running_loop()
    arrived, incoming = anyio.create_memory_object_stream[SessionMessage](math.inf)
    outgoing, to_send = anyio.create_memory_object_stream[SessionMessage](math.inf)
    stdin: SimpleQueue[bytes] = SimpleQueue()

    def deliver(message: SessionMessage) -> None:
        with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
            arrived.send_nowait(message)

    async def write() -> None:
        async for item in to_send:
            if isinstance(item.message, JSONRPCRequest) and item.message.method == "server/discover":
                # If the server has answered by then, the SDK drops this second answer.
                error = ErrorData(code=REQUEST_TIMEOUT, message="No answer")
                refusal = JSONRPCError(jsonrpc="2.0", id=item.message.id, error=error)
                loop.call_later(_PROBE_SECONDS, deliver, SessionMessage(refusal))
            stdin.put(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

    async def watch() -> None:
        await process.wait()
        log.flush()
        lost(Message("It exited with code {code}.", code=process.code))
        arrived.close()

    environ = environment(config) | dict(entry.env)
    folder = config.root / config.origin.expand_user(entry.cwd)
    argv = [await asyncio.to_thread(_program, entry, folder, environ, config), *entry.args]
    reader = _Reader(lambda message: loop.call_soon_threadsafe(deliver, message), log)
    process = Process(argv, folder, environ, reader.feed, log.feed, iter(stdin.get, b""))
    tasks = [asyncio.create_task(write()), asyncio.create_task(watch())]
    try:
        with arrived, incoming, outgoing, to_send:
            yield incoming, outgoing
    finally:
        for task in tasks:
            task.cancel()
        stdin.put(b"")
        try:
            await process.wait(_SECONDS_TO_LEAVE)
        finally:
            await process.stop()


def _program(entry: Entry, folder: Path, environ: Mapping[str, str], config: Config) -> str:
    if not folder.is_dir():
        raise CannotStart('Its "cwd", {folder}, is not a folder.', folder=folder)
    named = Path(entry.command).name != entry.command
    name = str(folder / config.origin.expand_user(entry.command)) if named else entry.command
    if found := find_program(name, environ):
        return found
    advice = (
        Message('Put its arguments in "args".')
        if " " in entry.command
        else Message("Install it, or give its full path.")
    )
    raise CannotStart(
        "The program {command} was not found, or is not executable. {advice}", command=entry.command, advice=advice
    )


class _Reader:
    """Splits stdout into messages, on the thread that reads it. Any other line goes to the log."""

    def __init__(self, deliver: Callable[[SessionMessage], object], log: Log) -> None:
        self._deliver, self._log = deliver, log
        self._open = bytearray()

    def feed(self, data: bytes) -> None:
        *ends, rest = data.split(b"\n")
        for end in ends:
            line, self._open = self._open + end, bytearray()
            self._read(line.decode(errors="replace"))
        if len(self._open) < _LONGEST_MESSAGE:
            self._open += rest

    def _read(self, line: str) -> None:
        # A banner that lacks its line end stands before the first message.
        noise, brace, rest = line.partition("{")
        try:
            message = jsonrpc_message_adapter.validate_python(json.loads(brace + rest), by_name=False)
        except (ValueError, RecursionError):
            noise = line
        else:
            with suppress(RuntimeError):  # the loop has closed
                self._deliver(SessionMessage(message))
        if noise.strip():
            self._log.note(f"[stdout] {noise}")


class Remote:
    def __init__(self, server: Server) -> None:
        self.session_expired = False
        self._server = server
        self._status = 200

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        entry = self._server.entry
        try:
            http = await asyncio.to_thread(self._client, await authorisation(self._server))
        except (SettingsError, ValueError, ImportError, httpx2.InvalidURL) as error:
            raise CannotStart(in_words(error)) from None
        if entry.sse:
            streams = sse_client(
                entry.url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=_LARGEST_EVENT
            )
            async with streams as opened:
                yield opened
            return
        streams = streamable_http_client(
            entry.url, http_client=http, max_sse_event_size=_LARGEST_EVENT, keep_open_on_network_error=True
        )
        async with http, streams as opened:
            yield opened

    def explain(self, error: Exception) -> None:
        """Raises `CannotStart` if the start failed in a way that will not pass."""
        reason = cause(error)
        if isinstance(reason, CannotStart | OAuthUnavailableError):
            return
        if isinstance(reason, OAuthError):
            raise CannotStart("Signing in failed: {in_words}", in_words=in_words(reason))
        if self._status in _ADVICE:
            raise CannotStart(
                "It answered HTTP {status}. {advice}", status=self._status, advice=Message(_ADVICE[self._status])
            )

    def _client(self, auth: httpx2.Auth | None) -> httpx2.AsyncClient:
        """Make the HTTP client. Loading the certificates takes a while."""
        entry = self._server.entry
        return httpx2.AsyncClient(
            headers=dict(entry.headers),
            auth=auth,
            timeout=httpx2.Timeout(30, read=None),
            transport=AsyncTransport(),
            event_hooks={"request": [_limit_close_request], "response": [self._answered]},
        )

    async def _answered(self, response: httpx2.Response) -> None:
        if response.request.method == "POST" or self._server.entry.sse:
            self._status = response.status_code
            # The specification says 404, and servers made from the TypeScript examples say 400.
            self.session_expired |= self._status in (400, 404) and "mcp-session-id" in response.request.headers


async def _limit_close_request(request: httpx2.Request) -> None:
    """Put a short timeout on the request that ends the session. Others have the limits of the settings."""
    if request.method == "DELETE":
        request.extensions["timeout"] = httpx2.Timeout(2).as_dict()
