"""The project's `.jace/config.toml` and `.env`, as far as the user has agreed to them.

Their deny rules need no consent. A file that was trusted and has changed keeps its other guards too, so that a
`git pull` cannot widen what an unattended run may do.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from jace.agent_core.errors import SettingsError
from jace.agent_core.settings.entries import Entry, from_file
from jace.agent_core.settings.env_file import EnvFile, is_relevant, read_env
from jace.agent_core.settings.keys import Key, variable_name
from jace.agent_core.settings.redact import redact
from jace.agent_core.settings.toml_file import TomlFile
from jace.agent_core.settings.trust import Trust, consent_for
from jace.agent_core.settings.typed_file import read_typed
from jace.agent_core.text import revealed

# These say where the record of trust is, so a project that could set them could trust itself.
STATE_FOLDER = ("folders", "state")
_NOT_FOR_PROJECTS = ("JACE_HOME", "JACE_FOLDERS__STATE")
_DENY, _MODE = ("permissions", "deny"), ("permissions", "mode")
_SANDBOX, _MAX_COST = ("commands", "sandbox"), ("limits", "max_cost")
_GUARDS = (_DENY, _MODE, _SANDBOX, _MAX_COST)
_STRICTEST_FIRST = ("readonly", "ask", "edits", "auto")


def project_file(path: Path, trust: Trust, weaker: Sequence[Entry]) -> list[Entry]:
    title, text = f"This project's settings{trust.where(path.parents[1])}", ""
    try:
        text = read_typed(path, missing_ok=True)
        file = TomlFile(path, text)
        if not file.values:
            return []
    except SettingsError as error:
        consent = replace(consent_for(path, title, {"broken": text}), text=revealed(str(error)))
        if trust.allows(consent) or trust.agreed_before(path):
            raise
        return []
    consent = consent_for(path, title, file.values)
    if isinstance(folders := file.values.get("folders"), dict) and "state" in folders:
        consent = replace(consent, text=f"{consent.text}\n(folders.state is ignored in a project)")
    if trust.allows(consent):
        return from_file(file)
    tables = {name: table for name, table in file.values.items() if isinstance(table, dict)}
    guards = (Entry(key, tables.get(key[0], {}).get(key[1]), str(path)) for key in _GUARDS)
    return [entry for entry in guards if _holds_untrusted(entry.key, entry.value, trust.agreed_before(path), weaker)]


def project_env(
    path: Path, variables: Mapping[str, str], trust: Trust, wanted: Collection[str], weaker: Sequence[Entry]
) -> EnvFile:
    """Only Jace's own variables and those `wanted` by MCP servers: the rest belong to the application."""
    file = read_env(path, variables)
    shown = {
        name: value
        for name, value in file.written.items()
        if value and (is_relevant(name) or name in wanted) and name not in _NOT_FOR_PROJECTS
    }
    if not shown and not file.problems:
        return EnvFile(path)
    consent = consent_for(path, f"Variables in this project's .env{trust.where(path.parent)}", shown)
    text = "\n".join(filter(None, [redact(consent.text) if shown else "", *map(revealed, file.problems)]))
    if trust.allows(replace(consent, text=text)):
        return replace(file, values={name: value for name, value in file.values.items() if name in shown})
    before, guards = trust.agreed_before(path), {key: shown.get(variable_name(key)) for key in _GUARDS}
    held = {variable_name(key): it for key, it in guards.items() if it and _holds_untrusted(key, it, before, weaker)}
    return replace(file, values=held, problems=file.problems if before else [])


def _holds_untrusted(key: Key, value: Any, was_trusted: bool, weaker: Sequence[Entry]) -> bool:
    """Whether the value can only narrow what runs. It is taken as written, so no variable is filled in."""
    if key == _DENY:
        return isinstance(value, str) or (isinstance(value, list) and all(isinstance(rule, str) for rule in value))
    if not was_trusted or value is None:
        return False
    given, other = _loose(value), next((_loose(entry.value) for entry in reversed(weaker) if entry.key == key), "")
    if key == _SANDBOX:
        return given in ("true", "1", "yes", "on")
    if key == _MODE:
        return given in _STRICTEST_FIRST and (other or "ask") in _STRICTEST_FIRST[_STRICTEST_FIRST.index(given) + 1 :]
    try:
        return 0 < float(str(value)) < float(other or "inf")
    except ValueError:
        return False


def _loose(value: Any) -> str:
    return str(value).strip().lower().replace("-", "").replace("_", "")


def same_place(one: Path, other: Path) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)
