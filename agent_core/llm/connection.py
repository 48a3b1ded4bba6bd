"""HTTP to one server, through the `openai` SDK. Slow to import, so `client.connect` does that in a thread."""

import asyncio
import math
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import parse_qsl

import httpx2

from jace.agent_core.llm.addresses import host_of, is_loopback
from jace.agent_core.llm.event_stream import EventStream
from jace.agent_core.llm.failures import Failure
from jace.agent_core.llm.one_write import in_one_write
from jace.agent_core.llm.proxies import AsyncTransport
from jace.agent_core.llm.sdk import openai
from jace.agent_core.llm.wire import Reader
from jace.agent_core.settings.sections.models import Requests

# How long a server may dawdle after the reply's last word, and after its [DONE], before Jace stops listening.
_USAGE_SECONDS = 5
_DRAIN_SECONDS = 0.25
# Waking for each delta of a fast stream costs more than drawing it, so they are left to gather for about a frame.
# A short reply never waits, nor does a backlog.
_GATHER_SECONDS = 0.015
_SHORT_REPLY_CHUNKS = 200
_BACKLOG_SECONDS, _FAST_SECONDS = 0.0003, 0.01
# The default of five seconds would cost a new handshake after nearly every tool call.
_LIMITS = httpx2.Limits(max_connections=100, keepalive_expiry=90)


class _OtherHost(openai.AsyncOpenAI):
    """Sends none of the headers that the SDK takes from `OPENAI_*` variables."""

    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        return {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": "jace"}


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
        if not (api_key.isascii() and api_key.isprintable()):
            raise Failure("it holds a line break or a character that no key has, so it was not sent", kind="auth")
        self._settings = settings
        url, _, query = base_url.partition("?")
        self._url = url.rstrip("/")
        sdk = openai.AsyncOpenAI if host_of(url) == "api.openai.com" else _OtherHost
        try:
            # Certificates are slow to load, and plain HTTP needs none. This context trusts nobody.
            verify = True if url.startswith("https:") else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            transport = (
                in_one_write(httpx2.AsyncHTTPTransport(verify=verify, limits=_LIMITS))
                if is_loopback(url)
                else AsyncTransport(verify, limits=_LIMITS)
            )
            self._sdk = sdk(
                api_key=api_key or "none",
                admin_api_key="",
                base_url=url,
                default_query=dict(parse_qsl(query)),
                max_retries=0,
                timeout=httpx2.Timeout(settings.chunk_timeout, connect=settings.connect_timeout),
                http_client=httpx2.AsyncClient(transport=transport),
            )
        except (ValueError, OSError, httpx2.InvalidURL) as error:
            raise Failure(f"the URL or certificate settings are unusable: {error}", kind="unreachable") from None
        self._authorization: str | openai.Omit = f"Bearer {api_key}" if api_key else openai.Omit()

    async def get(self, path: str, headers: Mapping[str, str] | None = None) -> Any:
        with self._failures():
            try:
                return await self._sdk.get(path, cast_to=object, options=self._options(headers))
            except ValueError:
                raise Failure("its answer is not JSON, so it is no model server", kind="unreachable") from None

    async def post(self, path: str, body: bytes, reader: Reader, headers: Mapping[str, str] | None = None) -> None:
        """Feed the reply to `reader`, reading to the very end so that the connection can be used again."""
        with self._failures():
            stream = await self._sdk.post(
                f"{self._url}/{path.lstrip('/')}",  # The SDK would parse three addresses to join these.
                content=body,
                cast_to=object,
                options=self._options(headers),
                stream=True,
                stream_cls=openai.AsyncStream[object],
            )
            try:
                await self._read(stream.response, reader)
            except (httpx2.RequestError, OSError):
                if not reader.finished:
                    raise
            finally:
                await stream.close()
        if not reader.finished:
            raise Failure("the stream ended early", kind="broken")

    async def close(self) -> None:
        await self._sdk.close()

    def _options(self, headers: Mapping[str, str] | None) -> "openai.RequestOptions":
        return {"headers": {"Authorization": self._authorization, **(headers or {})}}

    async def _read(self, response: httpx2.Response, reader: Reader) -> None:
        events, loop = EventStream(), asyncio.get_running_loop()
        chunks, asked = 0, loop.time()
        async with asyncio.timeout(None) as patience:
            async for chunk in response.aiter_bytes():
                waited, chunks = loop.time() - asked, chunks + 1
                if events.done:
                    continue
                for event in events.add(chunk):
                    reader.feed(event)
                if (events.done or reader.finished) and not patience.expired():
                    patience.reschedule(loop.time() + (_DRAIN_SECONDS if events.done else _USAGE_SECONDS))
                elif chunks > _SHORT_REPLY_CHUNKS and _BACKLOG_SECONDS < waited < _FAST_SECONDS:
                    await asyncio.sleep(_GATHER_SECONDS)
                asked = loop.time()
        for event in events.end():
            reader.feed(event)

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except openai.APIStatusError as error:
            headers = error.response.headers
            body = f"it redirects to {headers.get('location')}" if error.response.is_redirect else error.body
            raise Failure(body, status=error.status_code, wait=_retry_after(headers)) from None
        except (openai.APIError, httpx2.RequestError, OSError) as error:
            cause = error.__cause__ if isinstance(error, openai.APIError) and error.__cause__ else error
            if isinstance(cause, httpx2.ConnectTimeout):
                raise Failure(f"no connection in {self._settings.connect_timeout:g} s", kind="unreachable") from None
            if isinstance(cause, httpx2.TimeoutException):
                silence = f"nothing came for {self._settings.chunk_timeout:g} s (requests.chunk_timeout)"
                raise Failure(silence, kind="broken") from None
            reached = not isinstance(cause, httpx2.ConnectError | httpx2.ProxyError | httpx2.UnsupportedProtocol)
            raise Failure(str(cause) or "the connection closed", kind="broken" if reached else "unreachable") from None
