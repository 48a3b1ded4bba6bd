"""Which addresses may be given the bot's token."""

import re
from fnmatch import fnmatchcase

from jace.agent_core.errors import JaceError, SettingsError
from jace.agent_core.llm.addresses import is_loopback
from jace.agent_core.settings.core_tables import Wechat
from jace.agent_core.settings.redact import redact
from jace.agent_core.text import one_line

# No user name, backslash, escape or query, over which two parsers could disagree about the host.
_PLAIN = re.compile(r"(https?)://((?:[a-z0-9.-]+|\[::1\])(?::\d{1,5})?)(/[\w./-]*)?", re.ASCII | re.IGNORECASE)


def configured(settings: Wechat) -> str:
    if not _host(settings.gateway):
        raise SettingsError(
            f"wechat.gateway is {redact(settings.gateway)!r}. Write it like https://example.com; "
            "plain http is only for this machine."
        )
    return settings.gateway.rstrip("/")


def admitted(address: str, settings: Wechat) -> str:
    """An address that the gateway supplied, if it is the gateway's own or one of `wechat.hosts`."""
    host, own = _host(address), _host(configured(settings))
    if not host or not (host == own or any(fnmatchcase(host, pattern.lower()) for pattern in settings.hosts)):
        raise JaceError(
            f"The gateway sends Jace on to {one_line(redact(address))!r}, and nothing was sent there. "
            "It must be an https address whose host is in wechat.hosts. Add the host if you trust it."
        )
    return address.rstrip("/")


def _host(address: str) -> str:
    """With its port. Empty unless the way there is encrypted, or stays on this machine."""
    if not (match := _PLAIN.fullmatch(address)):
        return ""
    if match[1].lower() == "https":
        return match[2].lower().removesuffix(":443")
    return match[2].lower() if is_loopback(address) else ""
