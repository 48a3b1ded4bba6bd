"""HTTP to one model server, by httpcore2's pool. httpx2 around it would slow the launch and every step.

It is slow to import, so `client.connect` does that in a thread.
"""

import asyncio
import math
import os
import ssl
import time
from base64 import b64encode
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

import httpcore2
import msgspec
from socksio import SOCKSError

from jace.agent_core.events.data import MAX_DEPTH, parse_json
from jace.agent_core.llm.addresses import host_of, is_loopback
from jace.agent_core.llm.failures import Failure
from jace.agent_core.llm.sockets import Socket, Sockets
from jace.agent_core.llm.wire import Reader
from jace.agent_core.settings.core_tables import Requests
from jace.agent_core.text.language import Message

if TYPE_CHECKING:
    from jace.agent_core.llm.proxies import Proxy

_FIELDS = (b":", b"event:", b"id:", b"retry:")
# Some servers send no blank line after an event, so a short one is taken as soon as it parses.
_EAGER_LINES = 20
# How long a server may dawdle after the reply's last word, and after its [DONE], before Jace stops listening.
_USAGE_SECONDS = 5
_DRAIN_SECONDS = 0.25
# Waking for each delta of a fast stream costs more than drawing it, so they gather. A short reply never waits.
_SHORT_REPLY_CHUNKS = 200
# The default of five seconds would cost a new handshake after nearly every tool call.
_KEEP_SECONDS = 90
_MOST_CONNECTIONS = 100
_LOST = (httpcore2.TimeoutException, httpcore2.NetworkError, httpcore2.ProtocolError, httpcore2.ProxyError, SOCKSError)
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


def refusal(status: int, headers: Mapping[str, str], text: str) -> Failure:
    """The failure that an error's status, headers and body stand for."""
    body: Any = text.strip()
    with suppress(ValueError):
        body = parse_json(body)
    if 300 <= status < 400:
        body = Message("it redirects to {url}", url=headers.get("location"))
    return Failure(body, status=status, wait=_retry_after(headers))


def transport_failure(
    error: BaseException, connect_seconds: float, chunk_seconds: float, proxy: "Proxy | None" = None
) -> Failure:
    """The failure of a request that got no answer, or not a whole one. httpx2 names its errors as httpcore2 does."""
    name = type(error).__name__
    reached = name not in ("ConnectTimeout", "ConnectError", "ProxyError", "UnsupportedProtocol")
    if proxy and name != "ReadTimeout":
        # A connection that broke may have been a good one, so it keeps its retries.
        said, reached = proxy.gave_no_answer(error), name in ("ReadError", "RemoteProtocolError")
    elif name == "ConnectTimeout":
        said = Message("no connection in {connect_seconds:g} s", connect_seconds=connect_seconds)
    elif name.endswith("Timeout"):
        said = Message("nothing came for {chunk_seconds:g} s (requests.chunk_timeout)", chunk_seconds=chunk_seconds)
    else:
        said = Message.of(error) or Message("the connection closed")
    return Failure(said, kind="broken" if reached else "unreachable")


def _retry_after(headers: Mapping[str, str]) -> float | None:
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


def _proxy_for(url: str) -> "Proxy | None":
    from urllib.request import getproxies

    if not getproxies():
        return None
    import httpx2

    from jace.agent_core.llm.proxies import proxy_for

    try:
        return proxy_for(httpx2.URL(url))
    except (httpx2.ProxyError, httpx2.InvalidURL) as error:
        raise Failure(Message.of(error), kind="unreachable") from None


def _in_ascii(url: str, query: str) -> str:
    """The URL as it is sent, with more of a query, and without a user and password."""
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2].encode("idna").decode()
    parts = parts._replace(netloc=host, query="&".join(filter(None, [parts.query, query])))
    return quote(parts.geturl(), safe="%/?&=:@!$'()*+,;[]")


class Connection:
    def __init__(self, base_url: str, api_key: str, settings: Requests) -> None:
        check_key(api_key)
        self._settings = settings
        url, _, query = base_url.partition("?")
        self._url, self._query = url.rstrip("/"), urlencode(dict(parse_qsl(query)))
        self._is_local = is_loopback(url)
        self._headers = headers_for_host(url, api_key) | {"Accept-Encoding": "identity"}
        if (parts := urlsplit(url)).username or parts.password:
            login = unquote(f"{parts.username}:{parts.password or ''}")
            self._headers["Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
        self._urls: dict[str, tuple[str, httpcore2.URL]] = {}
        self._pools: dict[Proxy | None, httpcore2.AsyncConnectionPool] = {}
        try:
            # Certificates are slow to load, and plain HTTP needs none. That context trusts nobody.
            is_tls = url.startswith("https:")
            self._trusted = httpcore2.default_ssl_context() if is_tls else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        except (ValueError, OSError) as error:
            raise Failure(
                Message("the key or the certificate settings are unusable: {error}", error=error), kind="unreachable"
            ) from None

    async def get(self, path: str, headers: Mapping[str, str] | None = None) -> Any:
        """Get the JSON at a path. `path` may be a whole URL."""
        async with self._send("GET", path, None, headers) as response:
            await response.aread()
        try:
            return parse_json(response.content.decode(errors="replace"))
        except ValueError:
            raise Failure(Message("its answer is not JSON, so it is no model server"), kind="unreachable") from None

    async def post(self, path: str, body: bytes, reader: Reader, headers: Mapping[str, str] | None = None) -> None:
        """Feed the reply to `reader`, reading to the very end so that the connection can be used again."""
        async with self._send("POST", path, body, headers) as response:
            try:
                await self._read(response, reader)
            except (*_LOST, OSError):
                if not reader.finished:
                    raise
        if not reader.finished:
            raise Failure(Message("the stream ended early"), kind="broken")

    async def close(self) -> None:
        for pool in list(self._pools.values()):
            await pool.aclose()

    @asynccontextmanager
    async def _send(
        self, method: str, path: str, body: bytes | None, headers: Mapping[str, str] | None
    ) -> AsyncIterator[httpcore2.Response]:
        if path not in self._urls:
            try:
                url = _in_ascii(path if "://" in path else f"{self._url}/{path.lstrip('/')}", self._query)
                self._urls[path] = url, httpcore2.URL(url)
            except ValueError as error:
                raise Failure(Message("the URL is unusable: {error}", error=error), kind="unreachable") from None
        (url, parsed), connect, read = self._urls[path], self._settings.connect_timeout, self._settings.chunk_timeout
        # httpcore2's own Host has no brackets around an IPv6 address.
        sent = {"Host": urlsplit(url).netloc, **self._headers, **(headers or {})}
        proxy = way = None if self._is_local else _proxy_for(url)
        try:
            async with self._pool(proxy).stream(
                method,
                parsed,
                headers=[(name.encode(), value.encode(errors="replace")) for name, value in sent.items()],
                content=body,
                extensions={"timeout": {"connect": connect, "read": read, "pool": read}},
            ) as response:
                way = None  # What goes wrong from here on is not the proxy's doing.
                if proxy and response.status == 407:
                    raise Failure(proxy.wants_sign_in(), kind="unreachable")
                if not 200 <= response.status < 300:
                    named = {name.decode().lower(): value.decode("latin-1") for name, value in response.headers}
                    raise refusal(response.status, named, (await response.aread()).decode(errors="replace"))
                yield response
        except (*_LOST, OSError) as error:
            raise transport_failure(error, connect, read, way) from None

    def _pool(self, proxy: "Proxy | None") -> httpcore2.AsyncConnectionPool:
        if proxy not in self._pools:
            self._pools[proxy] = httpcore2.AsyncConnectionPool(
                self._trusted,
                httpcore2.Proxy(proxy.address, proxy.login) if proxy else None,
                max_connections=_MOST_CONNECTIONS,
                keepalive_expiry=_KEEP_SECONDS,
                network_backend=Sockets(),
            )
        return self._pools[proxy]

    async def _read(self, response: httpcore2.Response, reader: Reader) -> None:
        events, loop = EventStream(), asyncio.get_running_loop()
        chunks = 0
        socket: Socket = response.extensions["network_stream"]
        async with asyncio.timeout(None) as deadline:
            async for chunk in response.aiter_stream():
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
