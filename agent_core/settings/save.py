"""Writes values into the user's config.toml, keeping its comments and layout."""

import os
import stat
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from jace.agent_core.errors import SettingsError
from jace.agent_core.settings.atomic import locked, replace
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.expand import escape, map_strings
from jace.agent_core.settings.keys import Key, as_key, dotted, is_secret, kind_of
from jace.agent_core.settings.layers import Entry, from_file, resolve, split
from jace.agent_core.settings.load import load
from jace.agent_core.settings.project_config import same_place
from jace.agent_core.settings.schema import VERSION
from jace.agent_core.settings.toml_file import TomlFile
from jace.agent_core.settings.typed_file import read_typed
from jace.agent_core.text.language import Message


def save(config: Config, values: Mapping[Any, Any]) -> Config:
    """Set dotted keys, or tuples where a name holds a dot; None deletes. Returns the settings as they now are.

    Everything is checked first: on a `SettingsError` the file is as it was.
    """
    path = config.file
    given = (Entry(as_key(name), value, "Not saved", line=Message("Not saved")) for name, value in values.items())
    changes = [entry for each in given for entry in split(each)]
    additions = [entry for entry in changes if entry.value is not None]
    if _in_project(config) and any(map(_is_key, additions)):
        raise SettingsError(
            "Not saved: {path} is in the project, where a key could be committed. "
            "Set the key in ~/.env, or run without --config.",
            path=path,
        )
    with locked(path):
        exists = path.exists()
        before = TomlFile(path, read_typed(path) if exists else f"version = {VERSION}\n")
        after = _changed(before, changes)
        # A bad value that a flag or variable overrides today would stop tomorrow's run.
        load(config.origin, draft=after, on_top=additions)
        saved = load(config.origin, draft=after)
        if exists and not os.access(path, os.W_OK):
            raise SettingsError("Not saved: {path} is read-only. Make it writable, or edit it yourself.", path=path)
        holds_key = any(map(_is_key, from_file(after)))
        mode = stat.S_IMODE(path.stat().st_mode) if exists and not holds_key else 0o600
        line_end = "\r\n" if exists and b"\r" in path.read_bytes() else "\n"
        replace(path, after.text.replace("\n", line_end).encode(), mode)
        if holds_key and path.parent == config.home and not same_place(config.home, config.origin.user_home):
            # A shared or mounted folder may not be ours to change, and the file itself is private already.
            with suppress(OSError):
                config.home.chmod(0o700)
    return saved


def _is_key(entry: Entry) -> bool:
    return is_secret(entry.key[-1]) and bool(entry.value)


def _in_project(config: Config) -> bool:
    file, root = Path(os.path.realpath(config.file)), config.project
    named = config.origin.config_file is not None and not file.is_relative_to(config.home.resolve())
    return named and file.is_relative_to(root) and not config.origin.user_home.resolve().is_relative_to(root)


def _changed(before: TomlFile, changes: list[Entry]) -> TomlFile:
    import tomlkit
    from tomlkit.exceptions import TOMLKitError
    from tomlkit.items import InlineTable

    def new_table(parent: Any, is_last: bool) -> Any:
        return tomlkit.inline_table() if isinstance(parent, InlineTable) else tomlkit.table(not is_last)

    expected = TomlFile(before.path, before.text).values
    with suppress(TOMLKitError, UnicodeError):
        document = tomlkit.parse(before.text)
        for entry in changes:
            value = None if entry.value is None else _as_written(entry)
            _put(expected, entry.key, value, lambda parent, is_last: {})
            _put(document, entry.key, value, new_table)
        after = TomlFile(before.path, tomlkit.dumps(document).encode().decode())
        # tomlkit can misplace a key among dotted or scattered tables, so the result is read back.
        with suppress(SettingsError):
            if _pruned(after.values) == _pruned(expected):
                return after
    names = ", ".join(dotted(entry.key) for entry in changes)
    raise SettingsError(
        "Not saved: Jace cannot safely write {names} into {path}. Edit the file yourself.",
        names=names,
        path=before.path,
    )


def _as_written(entry: Entry) -> Any:
    """The value to write. A number that the user typed arrives as text, and should not be saved in quotes."""
    value, kind = resolve(entry, {}), kind_of(entry.key)
    if kind in (int, float, bool) and isinstance(value, str):
        from pydantic import TypeAdapter, ValidationError

        with suppress(ValidationError):
            return TypeAdapter(kind).validate_python(value)
    return map_strings(value, escape)


def _put(table: Any, key: Key, value: Any, new_table: Callable[[Any, bool], Any]) -> None:
    for depth, name in enumerate(key[:-1], 2):
        if not isinstance(table.get(name), Mapping):
            if value is None:
                return
            table[name] = new_table(table, depth == len(key))
        table = table[name]
    if value is None:
        if key[-1] in table:
            del table[key[-1]]
    elif value != {} or key[-1] not in table:
        table[key[-1]] = value


def _pruned(table: Mapping[str, Any]) -> dict[str, Any]:
    """The values without empty tables, which tomlkit may or may not keep when their last key goes."""
    values = {name: _pruned(value) if isinstance(value, Mapping) else value for name, value in table.items()}
    # As text, because `nan` equals nothing.
    return {name: value if isinstance(value, dict) else repr(value) for name, value in values.items() if value != {}}
