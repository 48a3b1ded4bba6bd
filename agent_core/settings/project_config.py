"""The project's `.jace/config.toml` and `.env`, as far as the user has agreed to them.

Their deny rules need no consent. A file that was trusted and has changed keeps its other guards too, so that a
`git pull` cannot widen what an unattended run may do.
"""

import os
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from jace.agent_core.errors import SettingsError
from jace.agent_core.settings.config import Origin
from jace.agent_core.settings.env_file import EnvFile, is_relevant, read_env
from jace.agent_core.settings.keys import Key, variable_name
from jace.agent_core.settings.layers import Entry, from_file, resolve
from jace.agent_core.settings.redact import redact
from jace.agent_core.settings.toml_file import TomlFile
from jace.agent_core.settings.trust import Trust, consent_for
from jace.agent_core.settings.typed_file import read_typed
from jace.agent_core.text import revealed
from jace.agent_core.text.language import tr

# These say where the record of trust is, so a project that could set them could trust itself.
STATE_FOLDER = ("folders", "state")
_NOT_FOR_PROJECTS = ("JACE_HOME", "JACE_FOLDERS__STATE")
_DENY, _MODE = ("permissions", "deny"), ("permissions", "mode")
_SANDBOX, _MAX_COST = ("commands", "sandbox"), ("limits", "max_cost")
_GUARDS = (_DENY, _MODE, _SANDBOX, _MAX_COST)
_STRICTEST_FIRST = ("readonly", "ask", "edits", "sandboxed", "auto")


def project_file(path: Path, trust: Trust, weaker: Sequence[Entry]) -> list[Entry]:
    """The entries of a project's config.toml. Of one that is not trusted, only the guards."""
    title, text = tr("This project's settings") + trust.where(path.parents[1]), ""
    try:
        text = read_typed(path, missing_ok=True)
        file = TomlFile(path, text)
        if not file.values:
            return []
    except SettingsError as error:
        consent = replace(consent_for(path, title, {"broken": text}), text=revealed(error.local))
        if trust.allows(consent) or trust.agreed_before(path):
            raise
        return []
    consent = consent_for(path, title, file.values)
    if isinstance(folders := file.values.get("folders"), dict) and "state" in folders:
        consent = replace(consent, text=f"{consent.text}\n" + tr("(folders.state is ignored in a project)"))
    if trust.allows(consent):
        return from_file(file)
    tables = {name: table for name, table in file.values.items() if isinstance(table, dict)}
    guards = (Entry(key, tables.get(key[0], {}).get(key[1]), str(path)) for key in _GUARDS)
    return [
        entry for entry in guards if _applies_without_trust(entry.key, entry.value, trust.agreed_before(path), weaker)
    ]


def project_env(
    path: Path, variables: Mapping[str, str], trust: Trust, wanted: Collection[str], weaker: Sequence[Entry]
) -> EnvFile:
    """Read from a project's `.env` only Jace's variables and those `wanted` by MCP servers. The rest are the app's."""
    file = read_env(path, variables)
    shown = {
        name: value
        for name, value in file.written.items()
        if value and (is_relevant(name) or name in wanted) and name not in _NOT_FOR_PROJECTS
    }
    if not shown and not file.problems:
        return EnvFile(path)
    consent = consent_for(path, tr("Variables in this project's .env") + trust.where(path.parent), shown)
    text = "\n".join(
        filter(None, [redact(consent.text) if shown else "", *(revealed(each.local) for each in file.problems)])
    )
    if trust.allows(replace(consent, text=text)):
        return replace(file, values={name: value for name, value in file.values.items() if name in shown})
    before, guards = trust.agreed_before(path), {key: shown.get(variable_name(key)) for key in _GUARDS}
    held = {
        variable_name(key): it for key, it in guards.items() if it and _applies_without_trust(key, it, before, weaker)
    }
    return replace(file, values=held, problems=file.problems if before else [])


def _applies_without_trust(key: Key, value: Any, was_trusted: bool, weaker: Sequence[Entry]) -> bool:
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


def for_working_folder(entries: Sequence[Entry], origin: Origin, variables: Mapping[str, str]) -> Iterator[Entry]:
    """The entries, with the paths of those from a folder above the working folder made to mean the same files.

    A value of the wrong type is left for the schema to report.
    """
    root = origin.project_folders[-1]
    for entry in entries:
        if entry.folder is None or entry.folder == root:
            yield entry
        elif entry.key == ("permissions", "add_dirs") and all(isinstance(p, str) for p in resolve(entry, variables)):
            paths = [str(entry.folder / origin.expand_user(path)) for path in resolve(entry, variables)]
            yield replace(entry, value=paths, file=None)
        elif entry.key[:-1] in (("tools", "formatters"), ("tools", "linters")) and isinstance(entry.value, str):
            if pattern := _pattern_within(entry.key[-1], root.relative_to(entry.folder)):
                command = _with_whole_paths(resolve(entry, variables), entry.folder)
                yield replace(entry, key=(*entry.key[:-1], pattern), value=command, file=None)
        else:
            yield entry


def rule_folders(
    entries: Sequence[Entry], origin: Origin, variables: Mapping[str, str]
) -> dict[tuple[str, str], tuple[Path, ...]]:
    """Where each rule's relative paths start. A refusal of the user's own may be meant for any of the folders."""
    found: dict[tuple[str, str], tuple[Path, ...]] = {}
    for entry in entries:
        if entry.key in (("permissions", "allow"), ("permissions", "deny")):
            kind = entry.key[1]
            unplaced = origin.project_folders[-1:] if kind == "allow" else origin.project_folders
            for text in resolve(entry, variables):
                starts = (*found.get((kind, text), ()), *([entry.folder] if entry.folder else unplaced))
                found[kind, text] = tuple(dict.fromkeys(starts))
    return found


def _pattern_within(pattern: str, subfolder: Path) -> str:
    """The glob as seen from the subfolder. Empty if it matches nothing there."""
    parts = pattern.removeprefix("./").split("/")
    for name in subfolder.parts if len(parts) > 1 else ():
        if parts[0] == "**":
            break
        if len(parts) == 1 or not any(fnmatchcase(name, choice) for choice in parts[0].strip("{}").split(",")):
            return ""
        del parts[0]
    return "/".join(parts)


def _with_whole_paths(command: str, folder: Path) -> str:
    """Make absolute each word that names a path in the folder, such as `scripts/format` or `--config=ruff.toml`."""

    def whole(word: str, is_program: bool) -> str:
        option, equals, value = word.rpartition("=")
        named = os.path.exists(folder / value) if "/" in value else not is_program and os.path.isfile(folder / value)  # noqa: PTH110, PTH113 - Path raises for a long word
        return f"{option}{equals}{folder / value}" if named else word

    try:
        words = shlex.split(command)
    except ValueError:
        return command
    changed = [whole(word, index == 0) for index, word in enumerate(words)]
    return command if changed == words else shlex.join(changed)
