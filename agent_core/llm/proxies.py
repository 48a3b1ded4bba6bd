"""Chooses the proxy for each outgoing request, and gives every HTTP client in Jace a transport that uses it."""

import os
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from ipaddress import ip_address, ip_network
from typing import TypeVar
from urllib.request import getproxies

import httpx2
from msgspec import Struct
from socksio import SOCKSError

from jace.agent_core.llm.addresses import is_loopback
from jace.agent_core.settings.confidential import Confidential
from jace.agent_core.text.language import Message, tr

T = TypeVar("T")

_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


def _error(message: Message, kind: type[httpx2.TransportError] = httpx2.ProxyError) -> httpx2.TransportError:
    """An error of httpx2's that has a `local` text, as Jace's own have."""
    vars(error := kind(str(message)))["local"] = message.local
    return error


class Proxy(Confidential, Struct, frozen=True):
    source: Message
    """The variable or setting that names it."""
    url: httpx2.URL

    @classmethod
    def parse(cls, source: Message, text: str) -> "Proxy":
        """Read a proxy's address.

        Raises `httpx2.ProxyError`, which does not quote the text, since that may hold a password.
        """
        text = text.strip()
        with suppress(httpx2.InvalidURL, ValueError):
            url = httpx2.URL(text if "://" in text else f"http://{text}")
            # Clash and GNOME write socks:// for SOCKS 5.
            url = url.copy_with(scheme="socks5") if url.scheme == "socks" else url
            # An @ after the host means that part of a password was taken for the host.
            whole = b"@" not in url.raw_path and "@" not in url.fragment
            if url.scheme in _PORTS and url.host and "%" not in url.host and whole and 0 < (url.port or 1) < 65536:
                return cls(source, url.copy_with(port=url.port or _PORTS[url.scheme]))
        raise _error(
            Message(
                "{source} is not a proxy's address. "
                "Write it like http://HOST:8080 or socks5://USER:PASSWORD@HOST:1080, with any / ? # in a "
                "password percent-encoded",
                source=source,
            )
        )

    @property
    def address(self) -> str:
        """Its URL without the user and password."""
        return f"{self.url.scheme}://{self.url.netloc.decode()}"

    @property
    def login(self) -> tuple[bytes, bytes] | None:
        return httpx2.Proxy(self.url).raw_auth

    def gave_no_answer(self, error: BaseException) -> Message:
        reason = Message("it does not speak SOCKS 5") if isinstance(error, SOCKSError) else str(error).rstrip(".")
        return Message(
            "no answer came through the proxy in {proxy}: {reason}", proxy=self, reason=reason or type(error).__name__
        )

    def wants_sign_in(self) -> Message:
        return Message("the proxy in {proxy} wants another user or password (HTTP 407)", proxy=self)

    @property
    def local(self) -> str:
        return tr("{name} ({address})", name=self.source, address=self.address)

    def __str__(self) -> str:
        return f"{self.source} ({self.address})"


def proxy_of(scheme: str) -> Proxy | None:
    """The proxy for `http` or `https` URLs: from the variables, or else from the settings of macOS or Windows."""
    named = getproxies()
    for kind in (scheme, "all"):
        if text := named.get(kind, "").strip():
            spelt = dict(os.environ)  # Windows finds a variable by either name, but lists it in capitals.
            variables = (
                Message.verbatim(name) for name in (f"{kind}_proxy", f"{kind.upper()}_PROXY") if spelt.get(name)
            )
            return Proxy.parse(next(variables, Message("the system's proxy setting")), text)
    return None


def exemptions() -> list[str]:
    """The entries of NO_PROXY."""
    return getproxies().get("no", "").lower().replace(",", " ").split()


def proxy_for(url: httpx2.URL) -> Proxy | None:
    """The proxy for a URL, or `None` if the request goes directly, as all to this machine do."""
    if is_loopback(str(url)) or any(_exempts(entry, url) for entry in exemptions()):
        return None
    return proxy_of(url.scheme)


def _exempts(entry: str, url: httpx2.URL) -> bool:
    """Whether an entry of NO_PROXY covers a URL: `*`, an address, a network, or a domain with its subdomains."""
    entry = entry.removeprefix(f"{url.scheme}://").removesuffix("/")
    host = entry.removesuffix(f":{url.port or _PORTS.get(url.scheme)}").strip("[]")
    if host == "*":
        return True
    try:
        address = ip_address(url.host)
    except ValueError:
        return f".{url.host.rstrip('.')}".endswith(f".{host.lstrip('*.')}")
    with suppress(ValueError):
        return address in ip_network(host, strict=False)
    return False


@contextmanager
def _naming(proxy: Proxy | None) -> Iterator[None]:
    """Adds the proxy's name to the error of a request that got no answer through it."""
    try:
        yield
    except (httpx2.TransportError, SOCKSError) as error:
        if proxy is None or isinstance(error, httpx2.ReadTimeout):
            raise
        # A connection that broke may have been a good one, so its error keeps its kind, and its retries.
        kind = type(error) if isinstance(error, httpx2.ReadError | httpx2.RemoteProtocolError) else httpx2.ProxyError
        raise _error(proxy.gave_no_answer(error), kind) from None


def _pool(pools: dict[Proxy | None, T], proxy: Proxy | None, make: Callable[..., T]) -> T:
    if proxy and proxy not in pools:
        pools[proxy] = make(proxy=proxy.url)
    return pools[proxy]


class AsyncTransport(httpx2.AsyncBaseTransport):
    """Sends each request through its own URL's proxy, so a redirect or a sign-in at another host takes the right way.

    Making one loads the certificates, unless `verify` holds them.
    """

    def __init__(
        self,
        verify: ssl.SSLContext | bool = True,
        choose: Callable[[httpx2.URL], Proxy | None] = proxy_for,
    ) -> None:
        self._choose = choose
        self._make = partial(httpx2.AsyncHTTPTransport, verify=httpx2.create_ssl_context(verify))
        self._pools: dict[Proxy | None, httpx2.AsyncHTTPTransport] = {None: self._make()}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        proxy = self._choose(request.url)
        with _naming(proxy):
            response = await _pool(self._pools, proxy, self._make).handle_async_request(request)
        if proxy and response.status_code == 407:
            await response.aclose()
            raise _error(proxy.wants_sign_in())
        return response

    async def aclose(self) -> None:
        for pool in list(self._pools.values()):
            await pool.aclose()


class Transport(httpx2.BaseTransport):
    """`AsyncTransport` for code that runs in a thread."""

    def __init__(self) -> None:
        self._make = partial(httpx2.HTTPTransport, verify=httpx2.create_ssl_context())
        self._pools: dict[Proxy | None, httpx2.HTTPTransport] = {None: self._make()}

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        proxy = proxy_for(request.url)
        with _naming(proxy):
            response = _pool(self._pools, proxy, self._make).handle_request(request)
        if proxy and response.status_code == 407:
            response.close()
            raise _error(proxy.wants_sign_in())
        return response

    def close(self) -> None:
        for pool in list(self._pools.values()):
            pool.close()
