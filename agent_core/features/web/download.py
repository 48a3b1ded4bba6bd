"""Gets the bytes at a URL that may be fetched. A direct hop connects to the very address that was judged."""

import asyncio
import re
import socket
import ssl
from collections.abc import Awaitable, Callable, Sequence
from fnmatch import fnmatchcase
from functools import cache
from http.cookiejar import CookieJar
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

import httpx2
from msgspec import Struct

from jace.agent_core.errors import ToolError
from jace.agent_core.events.data import parse_json
from jace.agent_core.features.web.settings import WebSettings
from jace.agent_core.llm.proxies import AsyncTransport, Proxy, proxy_for
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Older Pythons take the first for public. The second is Azure's service for its own machines.
_NOT_PUBLIC = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))
# Clash and its kin answer every name with one of these, and find the true address when they are asked to connect.
_STAND_INS = ip_network("198.18.0.0/15")
_INNER_DOMAINS = (".localhost", ".local", ".localdomain", ".internal", ".intranet", ".lan", ".home", ".corp", ".arpa")
_ENTRY = re.compile(r"(?:https?://)?(?P<host>\[.+\]|[^:/]+)(?::(?P<port>\d+))?/?")
HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; Jace)",
    "Accept": "text/markdown, text/html;q=0.9, */*;q=0.8",
}
_SECONDS_FOR_ONE_OF_SEVERAL = 4
Redirected = Callable[[httpx2.URL, httpx2.URL], Awaitable[None]]
"""A callback that gets each redirect's source and target. It raises to stop there."""


def parse_url(text: str, base: httpx2.URL | None = None) -> httpx2.URL:
    """Parse an http or https URL that has a host, and drop its fragment."""
    shown = repr(one_line(text))
    try:
        url = base.join(text.strip()) if base else httpx2.URL(text.strip())
        host = url.host
    except (httpx2.InvalidURL, ValueError) as error:
        raise ToolError("{shown} is not a valid URL: {error}", shown=shown, error=error) from None
    if url.scheme not in ("http", "https"):
        raise ToolError(
            "Only http and https URLs can be fetched, such as https://example.com/, and not {shown}.", shown=shown
        )
    if not host or ("%" in host and ":" not in host) or not 0 < port_of(url) < 65536:
        raise ToolError("{shown} is not a valid URL: its host or port is missing or wrong.", shown=shown)
    return url.copy_with(fragment=None)


def port_of(url: httpx2.URL) -> int:
    return url.port if url.port is not None else 443 if url.scheme == "https" else 80


def kind_of(text: str) -> str:
    """An address's kind: `public`, `loopback`, `link-local`, `private` or `reserved`."""
    address = _unwrapped(text)
    if address.is_loopback or address.is_unspecified:
        return "loopback"
    if address.is_link_local:
        return "link-local"
    if not address.is_global or any(address in network for network in _NOT_PUBLIC):
        return "private"
    if address.is_multicast or (address.version == 6 and address not in _GLOBAL_UNICAST):
        return "reserved"
    return "public"


def admitted(url: httpx2.URL, addresses: Sequence[str], allowed: Sequence[str]) -> list[str]:
    """Those of a host's addresses that may be connected to."""
    return [
        address
        for address in addresses
        if kind_of(address) == "public" or any(_allows(entry, url, address) for entry in allowed)
    ]


def may_go_by_proxy(url: httpx2.URL, addresses: Sequence[str], allowed: Sequence[str]) -> bool:
    """Whether a proxy may be handed the URL: its addresses are public or, where it has none here, its name looks it."""
    if true := [address for address in addresses if _unwrapped(address) not in _STAND_INS]:
        return all(kind_of(address) == "public" for address in true)
    name = url.host.rstrip(".")
    # A last label that begins with a digit makes it an address, in a form that the proxy may be able to read.
    public = bool(re.search(r"\.[^\W\d][\w-]*$", name)) and ":" not in name and not name.endswith(_INNER_DOMAINS)
    return public or (not addresses and any(_allows(entry, url, "") for entry in allowed))


def refusal(url: httpx2.URL, address: str) -> ToolError:
    what = (
        Message("{host} is", host=url.host)
        if url.host == address
        else Message("{host} leads to {address}, which is", host=url.host, address=address)
    )
    return ToolError(
        "Refused: {what} a {kind_of} address, and only public ones are fetched. If it is their own "
        'server, the user can add "{decode}" to the setting web.allow_hosts.',
        what=what,
        kind_of=kind_of(address),
        decode=url.netloc.decode(),
    )


def _unwrapped(text: str) -> IPv4Address | IPv6Address:
    """The IPv4 address that an IPv6 one carries, or else the address itself."""
    address = ip_address(text)
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def _allows(entry: str, url: httpx2.URL, address: str) -> bool:
    host = entry.strip().lower()
    if parts := _ENTRY.fullmatch(host):
        if parts["port"] and int(parts["port"]) != port_of(url):
            return False
        host = parts["host"].strip("[]")
    try:
        return _unwrapped(address) in ip_network(host, strict=False)
    except ValueError:
        # `10.*` must not admit 10.attacker.example, so a star stands only for the start of a name.
        return "*" not in host[1:] and fnmatchcase(url.host.rstrip("."), host.rstrip("."))


class Unreachable(ToolError):
    """Raised when the host was not found or gave no whole answer."""


class Download(Struct, frozen=True):
    url: httpx2.URL
    """The URL after any redirects."""
    status: int
    headers: httpx2.Headers
    charset: str | None
    body: bytes
    cut: bool
    """Whether the body was cut off at the limit."""


async def download(url: httpx2.URL, settings: WebSettings, redirected: Redirected) -> Download:
    clock = asyncio.get_running_loop().time
    left, cookies = settings.timeout, httpx2.Cookies(CookieJar())
    for _ in range(settings.redirects + 1):
        began = clock()
        try:
            async with asyncio.timeout(left):
                got = await _hop(url, settings, cookies)
        except TimeoutError:
            raise Unreachable(
                "{host} timed out: no whole answer came within {timeout:g} s.", host=url.host, timeout=settings.timeout
            ) from None
        except (httpx2.HTTPError, OSError) as error:
            raise Unreachable(
                "Cannot fetch from {decode}: {error}.",
                decode=url.netloc.decode(),
                error=str(error).rstrip(".") or repr(error),
            ) from None
        if got.status not in (301, 302, 303, 307, 308) or "location" not in got.headers:
            return got
        # The clock stops here, since the user may be asked.
        left -= clock() - began
        url = parse_url(got.headers["location"], url)
        await redirected(got.url, url)
    raise ToolError(
        "Gave up after {redirects} redirects. The last led to {url}.", redirects=settings.redirects, url=url
    )


async def is_public(url: httpx2.URL) -> bool:
    """Whether a URL's host is public. A name that this machine cannot look up counts as public."""
    return all(kind_of(address) == "public" for address in await _resolve(url))


async def _resolve(url: httpx2.URL) -> list[str]:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(url.raw_host, port_of(url), type=socket.SOCK_STREAM)
    except socket.gaierror:
        return []
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


def _proxy(url: httpx2.URL, settings: WebSettings) -> Proxy | None:
    return Proxy.parse(Message.verbatim("web.proxy"), settings.proxy) if settings.proxy else proxy_for(url)


async def _route(url: httpx2.URL, settings: WebSettings) -> Proxy | list[str]:
    """The proxy to use, or the addresses to try directly."""
    addresses = await _resolve(url)
    if may_go_by_proxy(url, addresses, settings.allow_hosts) and (proxy := _proxy(url, settings)):
        return proxy
    if not addresses:
        raise Unreachable("The host {host} was not found. Check its spelling.", host=url.host)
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
