"""Gets the bytes at a URL. A direct hop connects to the very address that was judged, so DNS cannot change it."""

import asyncio
import socket
import ssl
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from http.cookiejar import CookieJar
from typing import Any

import httpx2

from jace.agent_core.errors import ToolError
from jace.agent_core.events.data import parse_json
from jace.agent_core.features.web.addresses import admitted, kind_of, may_go_by_proxy, parse_url, port_of, refusal
from jace.agent_core.features.web.settings import WebSettings
from jace.agent_core.llm.proxies import AsyncTransport, Proxy, proxy_for

HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; Jace)",
    "Accept": "text/markdown, text/html;q=0.9, */*;q=0.8",
}
_SECONDS_FOR_ONE_OF_SEVERAL = 4

Redirected = Callable[[httpx2.URL, httpx2.URL], Awaitable[None]]
"""Told of each redirect, from and to. It raises to stop there."""


class Unreachable(ToolError):
    """The host was not found or gave no whole answer."""


@dataclass(frozen=True)
class Download:
    url: httpx2.URL
    """After any redirects."""
    status: int
    headers: httpx2.Headers
    charset: str | None
    body: bytes
    cut: bool
    """There was more than the limit."""


async def download(url: httpx2.URL, settings: WebSettings, redirected: Redirected) -> Download:
    clock = asyncio.get_running_loop().time
    left, cookies = settings.timeout, httpx2.Cookies(CookieJar())
    for _ in range(settings.redirects + 1):
        began = clock()
        try:
            async with asyncio.timeout(left):
                got = await _hop(url, settings, cookies)
        except TimeoutError:
            raise Unreachable(f"{url.host} timed out: no whole answer came within {settings.timeout:g} s.") from None
        except (httpx2.HTTPError, OSError) as error:
            raise Unreachable(
                f"Cannot fetch from {url.netloc.decode()}: {str(error).rstrip('.') or repr(error)}."
            ) from None
        if got.status not in (301, 302, 303, 307, 308) or "location" not in got.headers:
            return got
        # The clock stops here, since the user may be asked.
        left -= clock() - began
        url = parse_url(got.headers["location"], url)
        await redirected(got.url, url)
    raise ToolError(f"Gave up after {settings.redirects} redirects. The last led to {url}.")


async def is_public(url: httpx2.URL) -> bool:
    """Also true of a name that this machine cannot look up."""
    return all(kind_of(address) == "public" for address in await _resolve(url))


async def _resolve(url: httpx2.URL) -> list[str]:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(url.raw_host, port_of(url), type=socket.SOCK_STREAM)
    except socket.gaierror:
        return []
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


def _proxy(url: httpx2.URL, settings: WebSettings) -> Proxy | None:
    return Proxy.parse("web.proxy", settings.proxy) if settings.proxy else proxy_for(url)


async def _route(url: httpx2.URL, settings: WebSettings) -> Proxy | list[str]:
    """The proxy to use, or the addresses to try directly."""
    addresses = await _resolve(url)
    if may_go_by_proxy(url, addresses, settings.allow_hosts) and (proxy := _proxy(url, settings)):
        return proxy
    if not addresses:
        raise Unreachable(f"The host {url.host} was not found. Check its spelling.")
    if not (usable := admitted(url, addresses, settings.allow_hosts)):
        raise refusal(url, addresses[0])
    return usable


@cache
def certificates() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


async def _hop(url: httpx2.URL, settings: WebSettings, cookies: httpx2.Cookies) -> Download:
    route = await _route(url, settings)
    proxy, addresses = (route, []) if isinstance(route, Proxy) else (None, route)
    async with AsyncTransport(await asyncio.to_thread(certificates), lambda _: proxy) as transport:
        named = httpx2.Request("GET", url, headers={**HEADERS, "Accept-Encoding": "gzip, deflate"}, cookies=cookies)
        response = (
            await _send(transport, named, addresses) if addresses else await transport.handle_async_request(named)
        )
        response.request = named
        cookies.extract_cookies(response)
        body = b"" if response.has_redirect_location else await read_up_to(response, settings.max_bytes + 1)
    cut = len(body) > settings.max_bytes
    return Download(
        url, response.status_code, response.headers, response.charset_encoding, body[: settings.max_bytes], cut
    )


async def _send(transport: AsyncTransport, named: httpx2.Request, addresses: list[str]) -> httpx2.Response:
    address, *others = addresses
    extensions = {
        "sni_hostname": named.url.raw_host.decode().rstrip("."),
        "timeout": {"connect": _SECONDS_FOR_ONE_OF_SEVERAL if others else None},
    }
    pinned = httpx2.Request("GET", named.url.copy_with(host=address), headers=named.headers, extensions=extensions)
    try:
        return await transport.handle_async_request(pinned)
    except (httpx2.ConnectError, httpx2.ConnectTimeout):
        if not others:
            raise
    return await _send(transport, named, others)


async def read_up_to(response: httpx2.Response, limit: int) -> bytes:
    """Read a body up to a limit, which holds after decompression."""
    body = bytearray()
    async for piece in response.aiter_bytes():
        body += piece
        if len(body) >= limit:
            break
    return bytes(body[:limit])


def json_object(text: str | bytes) -> dict[str, Any]:
    """The body as a JSON object, or an empty one if it is anything else."""
    try:
        value = parse_json(text if isinstance(text, str) else text.decode("utf-8-sig"))
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
