"""Checks base URLs, and tells which provider each belongs to."""

import ipaddress
from urllib.parse import urlsplit

from jace.agent_core.errors import SettingsError
from jace.agent_core.llm.provider_spec import ProviderSpec
from jace.agent_core.llm.providers import PROVIDERS
from jace.agent_core.llm.subscriptions import plan_of
from jace.agent_core.settings.redact import redact
from jace.agent_core.text.language import Message


def host_of(url: str) -> str:
    return urlsplit(url).hostname or ""


def is_loopback(url: str) -> bool:
    host = host_of(url)
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def provider_at(url: str) -> ProviderSpec | None:
    """The provider that owns the host."""
    return next((row for row in PROVIDERS.values() if row.currency_at(host_of(url))), None)


def local_server_at(url: str) -> ProviderSpec | None:
    """The local server that has this port by default."""
    if not is_loopback(url):
        return None
    port = urlsplit(url).port
    return next((row for row in PROVIDERS.values() if row.local and urlsplit(row.base_url).port == port), None)


def checked_url(url: str, setting: str | Message, series: ProviderSpec | None = None) -> str:
    """The base URL that was meant, also when a whole endpoint or a known server's bare host was given."""
    url = url.strip()
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or " " in url or not url.isprintable():
        raise SettingsError(
            "{setting} is {url!r}, which is not a URL. Write it like https://example.com/v1.",
            setting=setting,
            url=redact(url),
        )
    path = parts.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/responses").removesuffix("/messages")
    known = provider_at(url) or (series if series and series.local else local_server_at(url))
    if known is PROVIDERS["azure"] and path in ("", "/openai"):
        # The portal's URLs end in an api-version, which this route refuses.
        return parts._replace(path="/openai/v1", query="", fragment="").geturl()
    if path.endswith("/anthropic"):  # As Claude Code takes it.
        path += "/v1"
    if known and not path:
        plan = plan_of(known.name)
        own = (*known.regions, *(plan.urls if plan else ()))
        path = urlsplit(next((each for each in own if host_of(each) == parts.hostname), known.base_url)).path
    return parts._replace(path=path, fragment="").geturl()
