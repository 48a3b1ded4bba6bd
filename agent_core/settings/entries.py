"""Turns a file, variables or flags into single values that remember where they were set."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from jace.agent_core.errors import SettingsError
from jace.agent_core.events.data import parse_json
from jace.agent_core.settings import keys
from jace.agent_core.settings.env_file import EnvFile
from jace.agent_core.settings.keys import ALIASES, Key
from jace.agent_core.settings.toml_file import TomlFile
from jace.agent_core.text import printable

_FLAGS = {"permissions.add_dirs": "--add-dir"}
_RETIRED = {("snapshots", "sure_seconds")}
"""Released settings that have no effect. A file or a variable may still set them."""


@dataclass(frozen=True)
class Entry:
    key: Key
    value: Any = field(repr=False)
    source: str
    file: TomlFile | None = None
    line: str = ""
    """Where a variable stands in its `.env` file."""
    folder: Path | None = None
    """The folder of the project whose file set it."""

    def error(self, problem: str, key: Key = ()) -> SettingsError:
        key = key or self.key
        place = self.file.place(self.key) if self.file else self.line or self.source
        return SettingsError(printable(f"{place}: {keys.dotted(key)} {problem}"))


def from_file(file: TomlFile) -> list[Entry]:
    return [
        entry for name, value in file.values.items() for entry in split(Entry((name,), value, str(file.path), file))
    ]


def from_flags(flags: Mapping[str, Any]) -> list[Entry]:
    return [
        entry
        for name, value in flags.items()
        if value is not None
        for entry in split(
            Entry(keys.as_key(name), value, _FLAGS.get(name, "--" + name.rpartition(".")[2].replace("_", "-")))
        )
    ]


def from_variables(variables: Mapping[str, str], weaker: Sequence[Entry], file: EnvFile | None = None) -> list[Entry]:
    """`weaker` has the names that a variable cannot spell: JACE_MODELS__GLM_5 may mean `models.glm-5`."""
    entries: list[Entry] = []
    own = sorted(name for name in variables if name.startswith("JACE_") and name != "JACE_HOME")
    for name in [*(alias for alias in ALIASES if alias in variables), *own]:
        key = ALIASES.get(name) or tuple(name.removeprefix("JACE_").lower().split("__"))
        for depth in range(2, len(key) + 1):
            spelling = keys.variable_name(key[:depth])
            known = (entry.key[:depth] for entry in weaker if keys.variable_name(entry.key[:depth]) == spelling)
            key = next(known, key[:depth]) + key[depth:]
        entry = Entry(key, variables[name], name)
        if file:
            entry = replace(entry, source=f"{name} in {file.path}", line=f"{file.path}, line {file.lines[name]}")
        kind = keys.kind_of(key)
        if kind is None:
            if key in _RETIRED:
                continue
            # Scripts and hooks have JACE_ variables of their own, so only a near miss is a mistake.
            meant = keys.nearest(key, 0.6 if len(key) > 1 else 0.8)
            if meant or len(key) > 1:
                fix = f"Did you mean {keys.variable_name(meant)}?" if meant else "Unset it."
                raise SettingsError(printable(f"{entry.line or 'Environment'}: {name} is not a setting. {fix}"))
            continue
        if kind is not str and entry.value.startswith(("[", "{")):
            try:
                entry = replace(entry, value=parse_json(entry.value))
            except ValueError:
                raise entry.error('is not valid JSON. Write a list as ["one", "two"].') from None
        entries += split(entry)
    return entries


def split(entry: Entry) -> Iterator[Entry]:
    """The single values of a table. A key that the schema lacks raises `SettingsError`."""
    kind = keys.kind_of(entry.key)
    if kind is None:
        if entry.key in _RETIRED:
            return
        raise entry.error(f"is not a setting. {_advice(entry.key)}")
    is_table = keys.is_section(kind) or keys.is_named(kind)
    if isinstance(entry.value, Mapping) and entry.value and (is_table or kind is Any):
        for name, value in entry.value.items():
            yield from split(replace(entry, key=(*entry.key, name), value=value))
    elif is_table and entry.value is not None and not isinstance(entry.value, Mapping):
        example = next(keys.all_keys(entry.key))
        name = keys.variable_name(example) if entry.source.startswith("JACE_") else keys.dotted(example)
        raise entry.error(f"is a table, not a single value. Set one of its keys, such as {name}.")
    else:
        yield entry


def _advice(key: Key) -> str:
    if len(key) >= 3 and key[2][:1].isdigit() and keys.is_named(keys.kind_of(key[:1])):
        return f"A name with a dot needs quotes: [{keys.dotted((key[0], '.'.join(key[1:3])))}]."
    if meant := keys.nearest(key):
        if len(meant) == 1 < len(key) and not keys.is_section(keys.kind_of(meant)):
            return f"Did you mean {meant[0]}? It goes above the first [table]."
        return f"Did you mean {keys.dotted(meant)}?"
    if keys.is_section(table := keys.kind_of(key[:-1])):
        return f"Remove it, or use one of: {', '.join(table.model_fields)}."
    return "Remove it."
