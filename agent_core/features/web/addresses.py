"""Which URLs and addresses may be fetched. Nothing here touches the network."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx2

from jace.agent_core.errors import ToolError
from jace.agent_core.text import one_line

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Older Pythons take the first for public. The second is Azure's service for its own machines.
_NOT_PUBLIC = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))
# Clash and its kin answer every name with one of these, and find the true address when they are asked to connect.
_STAND_INS = ip_network("198.18.0.0/15")
_INNER_DOMAINS = (".localhost", ".local", ".localdomain", ".internal", ".intranet", ".lan", ".home", ".corp", ".arpa")
_ENTRY = re.compile(r"(?:https?://)?(?P<host>\[.+\]|[^:/]+)(?::(?P<port>\d+))?/?")


def parse_url(text: str, base: httpx2.URL | None = None) -> httpx2.URL:
    """An http or https URL with a host and no fragment."""
    shown = repr(one_line(text))
    try:
        url = base.join(text.strip()) if base else httpx2.URL(text.strip())
        host = url.host
    except (httpx2.InvalidURL, ValueError) as error:
        raise ToolError(f"{shown} is not a valid URL: {error}") from None
    if url.scheme not in ("http", "https"):
        raise ToolError(f"Only http and https URLs can be fetched, such as https://example.com/, and not {shown}.")
    if not host or ("%" in host and ":" not in host) or not 0 < port_of(url) < 65536:
        raise ToolError(f"{shown} is not a valid URL: its host or port is missing or wrong.")
    return url.copy_with(fragment=None)


def port_of(url: httpx2.URL) -> int:
    return url.port if url.port is not None else 443 if url.scheme == "https" else 80


def kind_of(text: str) -> str:
    """`public`, `loopback`, `link-local`, `private` or `reserved`."""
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
    what = f"{url.host} is" if url.host == address else f"{url.host} leads to {address}, which is"
    return ToolError(
        f"Refused: {what} a {kind_of(address)} address, and only public ones are fetched. "
        f'If it is their own server, the user can add "{url.netloc.decode()}" to the setting web.allow_hosts.'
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
