"""How to reach one server: an entry of mcp.json, checked and with its variables filled in."""

import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from jace.agent_core.errors import SettingsError
from jace.agent_core.settings.confidential import Confidential
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.expand import expand, map_strings, names_in
from jace.agent_core.text import one_line
from jace.agent_core.text.language import tr

_TYPES = {"stdio": "command", "http": "url", "streamablehttp": "url", "sse": "url"}
_EXPANDED = ("type", "command", "args", "env", "cwd", "url", "headers", "oauth")
KEYS = (*_EXPANDED, "disabled", "enabled", "legacy")
"""The keys of an entry that Jace reads."""
_SECRET_NAME = re.compile(r"token|secret|passw|credential|authorization|cookie|key$|(?:^|_)(?:pat|pass|auth)$", re.I)


class Entry(Confidential, Struct, frozen=True):
    """One server's settings. It has either a `command` or a `url`."""

    name: str
    command: str = ""
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str = ""
    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    oauth: Mapping[str, str] = field(default_factory=dict)
    sse: bool = False
    """Whether the URL speaks SSE, the transport that came before Streamable HTTP."""
    legacy: bool = False
    """Whether to skip asking if it speaks the stateless revision."""
    disabled: bool = False
    source: str = ""
    """The file that lists it. Empty for one that was added at run time."""
    problem: str = ""
    """Why it cannot be started."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """The variables that were filled in."""

    @property
    def target(self) -> str:
        """What is run or called, without the query, in which keys travel."""
        return self.url.partition("?")[0] or (self.command and shlex.join((self.command, *self.args)))

    @property
    def secrets(self) -> frozenset[str]:
        named = [*self.variables.items(), *self.env.items(), *self.headers.items(), *self.oauth.items()]
        sent = " ".join([*self.headers.values(), self.url.partition("?")[2]])
        found = {value for name, value in named if _SECRET_NAME.search(name)}
        found |= {value for value in self.variables.values() if value in sent}
        return frozenset(value.removeprefix("Bearer ") for value in found if not value.startswith(("/", "~")))


def configured(config: Config) -> dict[str, Entry]:
    """The entries of all the files. A later file replaces an earlier one's entry whole."""
    return {entry.name: entry for entry in _entries(config)}


def _entries(config: Config) -> Iterator[Entry]:
    """One file's entries. A server of a folder above the working folder starts in that folder."""
    for file in config.mcp_files:
        above = file.folder if file.folder != config.project_folders[-1] else None
        variables = {**config.variables, "PROJECT_DIR": str(above or config.root), "HOME": str(config.origin.user_home)}
        for name, written in file.servers.items():
            off = isinstance(written, dict) and (written.get("disabled") is True or written.get("enabled") is False)
            entry = Entry(one_line(name, 100), source=str(file.path), disabled=off)
            try:
                entry = _filled(entry, written, variables)
                yield replace(entry, cwd=str(above / config.origin.expand_user(entry.cwd))) if above else entry
            except SettingsError as error:
                yield replace(entry, problem=tr("Its entry in {path} {error}", path=file.path, error=error))


def _filled(entry: Entry, written: Any, variables: Mapping[str, str]) -> Entry:
    if not entry.name:
        raise SettingsError("has no name.")
    if not isinstance(written, dict):
        raise SettingsError('must be an object, such as {"command": "PROGRAM", "args": []}.')
    known = {key: written.get(key) for key in _EXPANDED}
    values = map_strings(known, lambda text: expand(text, variables))
    kind, command, cwd, url = (_text(key, values[key]).strip() for key in ("type", "command", "cwd", "url"))
    kind = re.sub("[-_]", "", kind.lower())
    if kind and kind not in _TYPES:
        raise SettingsError('has the type "{kind}". The types are stdio, http and sse.', kind=one_line(kind, 30))
    if not kind and bool(command) == bool(url):
        raise SettingsError('needs either a "command" or a "url".')
    if kind and not values[_TYPES[kind]]:
        raise SettingsError('needs a "{types}", as its type is {kind}.', types=_TYPES[kind], kind=kind)
    remote = kind != "stdio" and bool(url)
    if remote and not re.match(r"https?://[^\s/?#]\S*$", url, re.IGNORECASE):
        raise SettingsError('needs a "url" that starts with http:// or https:// and has no spaces.')
    if not isinstance(values["args"], list | None):
        raise SettingsError('needs a list for "args", such as ["--port", "80"].')
    return replace(
        entry,
        command="" if remote else command,
        args=tuple(_text("args", argument) for argument in values["args"] or ()),
        cwd=cwd,
        url=url if remote else "",
        env=_table("env", values["env"]),
        headers=_headers(values["headers"]),
        oauth=_table("oauth", values["oauth"]),
        sse=kind == "sse",
        legacy=written.get("legacy") is True,
        variables={name: variables[name] for name in names_in(str(known)) if name in variables},
    )


def _text(key: str, value: Any) -> str:
    """A value as text, since people leave the quotes off a port or a switch."""
    if isinstance(value, list | dict) or "\0" in str(value):
        raise SettingsError('needs plain text in "{key}".', key=key)
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _table(key: str, value: Any) -> dict[str, str]:
    if not isinstance(value, dict | None):
        raise SettingsError('needs an object for "{key}", such as {{"NAME": "value"}}.', key=key)
    return {name: _text(f"{key}.{name}", item) for name, item in (value or {}).items()}


def _headers(value: Any) -> dict[str, str]:
    headers = {name.strip(): text.strip() for name, text in _table("headers", value).items()}
    for name, text in headers.items():
        if not ((name + text).isascii() and (name + text).isprintable()):
            raise SettingsError(
                "has a character in the header {name} that HTTP does not allow.", name=one_line(name, 40)
            )
    return headers
