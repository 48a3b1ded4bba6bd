"""HTTP to one model server. It is slow to import, so `client.connect` does that in a thread."""

import asyncio
import math
import os
import ssl
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import parse_qsl

import httpx2
import msgspec

from jace.agent_core.events.data import MAX_DEPTH, parse_json
from jace.agent_core.llm.addresses import host_of, is_loopback
from jace.agent_core.llm.failures import Failure
from jace.agent_core.llm.proxies import AsyncTransport
from jace.agent_core.llm.sockets import Socket, SocketTransport
from jace.agent_core.llm.wire import Reader
from jace.agent_core.settings.core_tables import Requests
from jace.agent_core.text.language import Message

_FIELDS = (b":", b"event:", b"id:", b"retry:")
# Some servers send no blank line after an event, so a short one is taken as soon as it parses.
_EAGER_LINES = 20
# How long a server may dawdle after the reply's last word, and after its [DONE], before Jace stops listening.
_USAGE_SECONDS = 5
_DRAIN_SECONDS = 0.25
# Waking for each delta of a fast stream costs more than drawing it, so they gather. A short reply never waits.
_SHORT_REPLY_CHUNKS = 200
_OPENAI_ACCOUNT = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}


class EventStream:
    """Cuts a response into JSON events. Libraries fail on an empty keep-alive event, or drop a plain JSON answer."""

    def __init__(self) -> None:
        self.done = False
        self._streamed = False
        self._line = bytearray()
        self._data: list[bytes] = []
        self._is_error = False
        self._plain: list[bytes] = []

    def add(self, chunk: bytes) -> Iterator[Any]:
        if not (self._line or self._data or self.done) and (event := _whole_event(chunk)):
            self._streamed = True
            yield event
            return
        self._line += chunk
        if b"\n" in chunk:
            *lines, self._line = self._line.split(b"\n")
            for line in lines:
                yield from self._read(bytes(line).removeprefix(b"\xef\xbb\xbf").strip())

    def end(self) -> Iterator[Any]:
        """Yield what is left at the end: a last event with no line end, or a body that was no stream at all."""
        yield from self.add(b"\n\n")
        if self._plain and not self.done:
            text = b"\n".join(self._plain).decode(errors="replace")
            try:
                event = parse_json(text)
            except ValueError:
                if self._streamed or text.startswith(("{", "[")):
                    raise Failure(text, kind="broken") from None
                raise Failure(
                    Message("the answer is not from a model API: {text}", text=text), kind="missing"
                ) from None
            yield event[0] if isinstance(event, list) and event else event

    def _read(self, line: bytes) -> Iterator[Any]:
        if self.done:
            return
        if line.startswith((b"data:", b"error:")):
            self._streamed = True
            name, _, data = line.partition(b":")
            if data := data.strip():
                self._data.append(data)
                self._is_error = name == b"error"
                self.done = self._data == [b"[DONE]"]
                if len(self._data) <= _EAGER_LINES and not self.done:
                    yield from self._take(whole=False)
        elif not line and self._data:
            yield from self._take(whole=True)
        elif line and not line.startswith(_FIELDS):
            self._plain.append(line)

    def _take(self, *, whole: bool) -> Iterator[Any]:
        text = b"".join(self._data).decode(errors="replace")
        try:
            event = parse_json(text, strict=False)
        except ValueError:
            if whole:
                raise Failure(Message("it sent an event that is not JSON: {text}", text=text), kind="broken") from None
            return
        self._data = []
        if event:
            yield {"error": event} if self._is_error else event


def _whole_event(chunk: bytes) -> Any:
    """The event of a chunk that is just one, as most are. Reading it by lines takes far longer."""
    if chunk.startswith(b"data:") and chunk.find(b"\n") == len(chunk) - 2 and chunk.endswith(b"\n"):
        try:
            return msgspec.json.decode(chunk[5:]) if chunk.count(b"[") + chunk.count(b"{") <= MAX_DEPTH else None
        except ValueError:
            pass  # Reading by lines is more lenient.
    return None


def check_key(api_key: str) -> None:
    if not (api_key.isascii() and api_key.isprintable()):
        raise Failure(Message("it holds a line break or a character that no key has, so it was not sent"), kind="auth")


def headers_for_host(url: str, api_key: str) -> dict[str, str]:
    headers = {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": "jace"}
    if host_of(url) == "api.openai.com":
        headers |= {
            name: os.environ[variable] for name, variable in _OPENAI_ACCOUNT.items() if os.environ.get(variable)
        }
    return headers | ({"Authorization": f"Bearer {api_key}"} if api_key else {})


def refusal(response: httpx2.Response) -> Failure:
    """The failure that an error's status and body, which has been read, stand for."""
    body: Any = response.text.strip()
    with suppress(ValueError):
        body = parse_json(body)
    if response.is_redirect:
        body = Message("it redirects to {url}", url=response.headers.get("location"))
    return Failure(body, status=response.status_code, wait=_retry_after(response.headers))


def transport_failure(error: BaseException, connect_seconds: float, chunk_seconds: float) -> Failure:
    """The failure of a request that got no answer, or not a whole one."""
    if isinstance(error, httpx2.ConnectTimeout):
        return Failure(
            Message("no connection in {connect_seconds:g} s", connect_seconds=connect_seconds), kind="unreachable"
        )
    if isinstance(error, httpx2.TimeoutException):
        return Failure(
            Message("nothing came for {chunk_seconds:g} s (requests.chunk_timeout)", chunk_seconds=chunk_seconds),
            kind="broken",
        )
    reached = not isinstance(error, httpx2.ConnectError | httpx2.ProxyError | httpx2.UnsupportedProtocol)
    return Failure(Message.of(error) or Message("the connection closed"), kind="broken" if reached else "unreachable")


def _retry_after(headers: httpx2.Headers) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        value = headers.get(name, "")
        try:
            seconds = float(value) * unit
        except ValueError:
            try:
                seconds = parsedate_to_datetime(value).timestamp() - time.time()
            except ValueError:
                continue
        if math.isfinite(seconds):
            return max(0.0, seconds)
    return None


class Connection:
    def __init__(self, base_url: str, api_key: str, settings: Requests) -> None:
        check_key(api_key)
        self._settings = settings
        url, _, query = base_url.partition("?")
        self._url, self._query = url.rstrip("/"), dict(parse_qsl(query))
        self._urls: dict[str, httpx2.URL] = {}
        try:
            # Certificates are slow to load, and plain HTTP needs none. This context trusts nobody.
            is_tls = url.startswith("https:")
            verify = httpx2.create_ssl_context() if is_tls else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            self._client = httpx2.AsyncClient(
                transport=SocketTransport(verify) if is_loopback(url) else AsyncTransport(verify, kind=SocketTransport),
                headers=headers_for_host(url, api_key),
                timeout=httpx2.Timeout(settings.chunk_timeout, connect=settings.connect_timeout),
            )
        except (ValueError, OSError) as error:
            raise Failure(
                Message("the key or the certificate settings are unusable: {error}", error=error), kind="unreachable"
            ) from None

    async def get(self, path: str, headers: Mapping[str, str] | None = None) -> Any:
        """Get the JSON at a path. `path` may be a whole URL."""
        async with self._send("GET", path, None, headers) as response:
            await response.aread()
        try:
            return parse_json(response.text)
        except ValueError:
            raise Failure(Message("its answer is not JSON, so it is no model server"), kind="unreachable") from None

    async def post(self, path: str, body: bytes, reader: Reader, headers: Mapping[str, str] | None = None) -> None:
        """Feed the reply to `reader`, reading to the very end so that the connection can be used again."""
        async with self._send("POST", path, body, headers) as response:
            try:
                await self._read(response, reader)
            except (httpx2.RequestError, OSError):
                if not reader.finished:
                    raise
        if not reader.finished:
            raise Failure(Message("the stream ended early"), kind="broken")

    async def close(self) -> None:
        await self._client.aclose()

    @asynccontextmanager
    async def _send(
        self, method: str, path: str, body: bytes | None, headers: Mapping[str, str] | None
    ) -> AsyncIterator[httpx2.Response]:
        try:
            if path not in self._urls:
                url = httpx2.URL(path if "://" in path else f"{self._url}/{path.lstrip('/')}")
                self._urls[path] = url.copy_merge_params(self._query) if self._query else url
            async with self._client.stream(method, self._urls[path], content=body, headers=headers) as response:
                if not response.is_success:
                    await response.aread()
                    raise refusal(response)
                yield response
        except httpx2.InvalidURL as error:
            raise Failure(Message("the URL is unusable: {error}", error=error), kind="unreachable") from None
        except (httpx2.RequestError, OSError) as error:
            raise transport_failure(error, self._settings.connect_timeout, self._settings.chunk_timeout) from None

    async def _read(self, response: httpx2.Response, reader: Reader) -> None:
        events, loop = EventStream(), asyncio.get_running_loop()
        chunks = 0
        socket: Socket = response.extensions["network_stream"]
        async with asyncio.timeout(None) as deadline:
            async for chunk in response.aiter_bytes():
                chunks += 1
                if events.done:
                    continue
                for event in events.add(chunk):
                    reader.feed(event)
                is_ending = events.done or reader.finished
                socket.gathers = chunks > _SHORT_REPLY_CHUNKS and not is_ending
                if is_ending and not deadline.expired():
                    deadline.reschedule(loop.time() + (_DRAIN_SECONDS if events.done else _USAGE_SECONDS))
        for event in events.end():
            reader.feed(event)
