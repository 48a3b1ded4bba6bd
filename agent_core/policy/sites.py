"""Matches a URL against a rule's pattern, part by part, so that no path or user name can pass for a host."""

import re
from contextlib import suppress
from fnmatch import fnmatchcase
from posixpath import normpath
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from jace.agent_core.text.regex import regex

_PORTS = {"http": 80, "https": 443}
_PATTERN = regex(
    r"(?:domain:|(?P<scheme>[a-z*]+)://)?(?P<host>\[[^]]+\]|[^/:]+)(?::(?P<port>\d+|\*))?(?P<rest>/.*)?",
    re.IGNORECASE | re.DOTALL,
)


class Site(Struct, frozen=True):
    scheme: str
    host: str
    port: int
    rest: str
    """The path and the query."""

    @property
    def pattern(self) -> str:
        """The pattern that matches all of this site."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}{'' if self.port == _PORTS[self.scheme] else f':{self.port}'}/*"

    def matches(self, pattern: str, *, deny: bool) -> bool:
        """Whether a pattern fits. A bare domain covers every scheme and port, as does a denied URL without a port."""
        parts = _PATTERN.fullmatch(pattern)
        if not parts or not fnmatchcase(self.host, _host(parts["host"].strip("[]"))):
            return False
        scheme = (parts["scheme"] or "").lower()
        exact = scheme and not (deny and scheme in _PORTS and parts["host"] != "*")
        if exact and not fnmatchcase(self.scheme, scheme):
            return False
        port = parts["port"] or (str(_PORTS[self.scheme]) if exact and not parts["host"].endswith("*") else "*")
        rest = re.escape(unquote(parts["rest"] or "/*")).replace(r"\*", ".*")
        return port in ("*", str(self.port)) and re.fullmatch(rest, self.rest, re.DOTALL) is not None


def site_of(text: str) -> Site | None:
    try:
        url = urlsplit(text.strip())
        port = url.port
    except ValueError:
        return None
    if url.scheme not in _PORTS or not url.hostname:
        return None
    path = unquote(url.path)
    ending = "/" if path.endswith("/") or not path else ""
    path = normpath(f"/{path.lstrip('/')}").rstrip("/") + ending
    return Site(
        url.scheme, _host(url.hostname), port or _PORTS[url.scheme], path + (url.query and f"?{unquote(url.query)}")
    )


def _host(name: str) -> str:
    with suppress(UnicodeError):
        name = name.encode("idna").decode()
    return name.lower().rstrip(".")
