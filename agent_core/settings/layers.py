"""Turns each file, the variables and the flags into a source of settings, and merges those into checked settings."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, get_args
from unicodedata import normalize

from msgspec import Struct, convert
from msgspec.json import decode
from msgspec.structs import replace

from jace.agent_core.errors import SettingsError
from jace.agent_core.events.data import parse_json
from jace.agent_core.settings import keys
from jace.agent_core.settings.confidential import Confidential
from jace.agent_core.settings.env_file import EnvFile
from jace.agent_core.settings.expand import MissingVariable, TooLong, expand, map_strings
from jace.agent_core.settings.keys import ALIASES, Key
from jace.agent_core.settings.redact import redact
from jace.agent_core.settings.schema import AllSettings, Settings
from jace.agent_core.settings.table import Problem
from jace.agent_core.settings.toml_file import TomlFile
from jace.agent_core.text import printable
from jace.agent_core.text.language import Message

_FLAGS = {"permissions.add_dirs": "--add-dir", "checks.required": "--check"}
_DEPTH = 3
"""The parts of a setting's key at most, as in `models.NAME.extra_body`. Any further ones are within its value."""
_KEYS = ("ui", "keys")
_RETIRED = {("snapshots", "sure_seconds")}
"""Released settings that have no effect. A file or a variable may still set them."""
ADDING_UP = frozenset({("permissions", "allow"), ("permissions", "deny"), ("permissions", "add_dirs")})
_PROBLEMS = 20
"""The most problems to report, since finding the line of each one reads the file again."""


class Entry(Confidential, Struct, frozen=True):
    """One value, with the place where it was set."""

    key: Key
    value: Any
    source: str
    file: TomlFile | None = None
    line: str | Message = ""
    """Where it stands, for an error, if `source` does not say."""
    folder: Path | None = None
    """The folder of the project whose file set it."""

    def error(self, problem: Message, key: Key = ()) -> SettingsError:
        key = key or self.key
        place = self.file.place(self.key) if self.file else self.line or self.source
        return SettingsError(
            Message("{place}: {key} {problem}", place=place, key=keys.dotted(key), problem=problem).changed(printable)
        )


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
    """The entries that variables set. `weaker` resolves names: JACE_MODELS__GLM_5 may mean `models.glm-5`."""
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
            entry = replace(
                entry,
                source=f"{name} in {file.path}",
                line=Message("{path}, line {lines}", path=file.path, lines=file.lines[name]),
            )
        kind = keys.kind_of(key)
        if kind is None:
            if key in _RETIRED:
                continue
            # Scripts and hooks have JACE_ variables of their own, so only a near miss is a mistake.
            meant = keys.nearest(key, 0.6 if len(key) > 1 else 0.8)
            if meant or len(key) > 1:
                fix = (
                    Message("Did you mean {meant}?", meant=keys.variable_name(meant)) if meant else Message("Unset it.")
                )
                place = entry.line or Message("Environment")
                said = Message("{place}: {name} is not a setting. {fix}", place=place, name=name, fix=fix)
                raise SettingsError(said.changed(printable))
            continue
        if kind is not str and entry.value.startswith(("[", "{")):
            try:
                entry = replace(entry, value=parse_json(entry.value))
            except ValueError:
                raise entry.error(Message('is not valid JSON. Write a list as ["one", "two"].')) from None
        entries += split(entry)
    return entries


def split(entry: Entry) -> Iterator[Entry]:
    """The single values of a table. A key that the schema lacks raises `SettingsError`."""
    kind = keys.kind_of(entry.key)
    if kind is None:
        if entry.key in _RETIRED:
            return
        raise entry.error(Message("is not a setting. {fix}", fix=_advice(entry.key)))
    is_table = keys.is_section(kind) or keys.is_named(kind)
    if isinstance(entry.value, Mapping) and entry.value and (is_table or kind is Any):
        for name, value in entry.value.items():
            yield from split(replace(entry, key=(*entry.key, name), value=value))
    elif is_table and entry.value is not None and not isinstance(entry.value, Mapping):
        example = next(keys.all_keys(entry.key))
        name = keys.variable_name(example) if entry.source.startswith("JACE_") else keys.dotted(example)
        raise entry.error(Message("is a table, not a single value. Set one of its keys, such as {name}.", name=name))
    elif entry.key[:-1] == _KEYS and isinstance(entry.value, Mapping):
        # Without quotes, TOML reads `app.sidebar` as a table in a table.
        for name, value in entry.value.items():
            yield from split(replace(entry, key=(*_KEYS, f"{entry.key[-1]}.{name}"), value=value))
    else:
        yield entry


def _advice(key: Key) -> Message:
    if len(key) >= 3 and key[2][:1].isdigit() and keys.is_named(keys.kind_of(key[:1])):
        return Message("A name with a dot needs quotes: [{key}].", key=keys.dotted((key[0], ".".join(key[1:3]))))
    if meant := keys.nearest(key):
        if len(meant) == 1 < len(key) and not keys.is_section(keys.kind_of(meant)):
            return Message("Did you mean {meant}? It goes above the first [table].", meant=meant[0])
        return Message("Did you mean {key}?", key=keys.dotted(meant))
    if keys.is_section(table := keys.kind_of(key[:-1])):
        return Message("Remove it, or use one of: {names}.", names=", ".join(table.__struct_fields__))
    return Message("Remove it.")


class Layer:
    """One file, the environment or the flags, as a source of settings. It records where its values came from."""

    def __init__(self, entries: Sequence[Entry], variables: Mapping[str, str]) -> None:
        self._variables = variables
        self.entries: dict[Key, list[Entry]] = {}
        for entry in entries:
            earlier = self.entries.get(entry.key, []) if entry.key in ADDING_UP else []
            self.entries[entry.key] = [*earlier, entry]
        self.sources: dict[str, str] = {}
        self.unresolved: dict[Key, Message] = {}

    def values(self, stronger: Mapping[str, Any]) -> dict[str, Any]:
        """Its values as nested tables, given those of the layers above it."""
        tree: dict[str, Any] = {}
        for key, group in self.entries.items():
            table = tree
            for name in key[:-1]:
                if not isinstance(table.get(name), dict):
                    table[name] = {}
                table = table[name]
            if group[0].value == {} and keys.kind_of(key) is not str:
                table.setdefault(key[-1], {})
            elif _is_overridden(key, stronger):
                # Its variables need not be set. The key stays, as it decides the order within its table.
                table[key[-1]] = None
            else:
                table[key[-1]] = self._value(key, group)
                self.sources[".".join(key)] = ", ".join(dict.fromkeys(entry.source for entry in group))
        return tree

    def _value(self, key: Key, group: Sequence[Entry]) -> Any:
        try:
            values = [resolve(entry, self._variables) for entry in group]
        except _Unresolved as error:
            if key[0] != "platforms":
                raise SettingsError(error) from None
            self.unresolved[key] = Message.of(error)
            # Left as written, an address fails. Left out, it would send the key to the series' own server.
            return "" if keys.is_secret(key[-1]) else group[0].value
        return [item for items in values for item in items] if key in ADDING_UP else values[0]


def _is_overridden(key: Key, stronger: Any) -> bool:
    for name in key:
        if not isinstance(stronger, dict):
            return True
        if name not in stronger:
            return False
        stronger = stronger[name]
    return True


class Merged(Confidential, Struct, frozen=True):
    settings: Settings
    sources: dict[str, str]
    unresolved: dict[Key, Message]
    secrets: set[str]


def merge(weakest_first: Sequence[Sequence[Entry]], variables: Mapping[str, str]) -> Merged:
    """The checked settings that the entries of these layers come to."""
    entries = list(chain(*weakest_first))
    secrets = {secret for entry in entries if (secret := _secret(entry, variables))}
    layers = [Layer(group, variables) for group in _grouped(weakest_first)]
    settings, problems = _checked(layers)
    if problems := problems or list(settings.problems()):
        # A list whose item is bad may be reported as too short as well, and a union once for each member.
        first = {_culprit(key, entries): problem for key, problem in reversed(problems[:_PROBLEMS])}
        lines = [_explain(problem, key, entries) for key, problem in reversed(first.items())]
        if len(problems) > _PROBLEMS:
            lines.append(Message("There may be more. Fix these first."))
        raise SettingsError(Message.joined("\n", lines).changed(lambda text: redact(text, secrets)))
    sources = {name: source for layer in layers for name, source in layer.sources.items()}
    unresolved = {key: problem for layer in layers for key, problem in layer.unresolved.items()}
    return Merged(settings, sources, unresolved, secrets)


def _grouped(weakest_first: Sequence[Sequence[Entry]]) -> list[list[Entry]]:
    """The entries in as few layers as will do: the next begins where one overrides a setting."""
    groups: list[list[Entry]] = [[]]
    for layer in weakest_first:
        entries = [entry for entry in layer if entry.key not in ADDING_UP]
        if {entry.key[:_DEPTH] for entry in entries} & {entry.key[:_DEPTH] for entry in groups[-1]}:
            groups.append([])
        groups[-1] += entries
    # A source can only replace the lists of another, so those that add up stay together.
    groups[-1] += [entry for entry in chain(*weakest_first) if entry.key in ADDING_UP]
    return groups


def _checked(layers: Sequence[Layer]) -> tuple[Settings, list[Problem]]:
    if len(layers) == 1:  # With nothing to override, convert or explain, the slow import is not needed.
        with suppress(ValueError):
            return convert(layers[0].values({}), AllSettings), []
    from jace.agent_core.settings.merging import merged

    values, problems = merged(layers)
    return convert(values, AllSettings), problems


class _Unresolved(SettingsError):
    """Raised when a value refers to a variable that is not set."""


def resolve(entry: Entry, variables: Mapping[str, str]) -> Any:
    """The value with variables filled in, in the form that the schema expects."""
    try:
        value = map_strings(entry.value, lambda text: expand(text, variables)) if entry.file else entry.value
    except MissingVariable as error:
        raise _Unresolved(entry.error(Message.of(error))) from None
    except TooLong as error:
        raise entry.error(Message.of(error)) from None
    return _in_schema_form(value, keys.kind_of(entry.key), entry)


def _in_schema_form(value: Any, kind: Any, entry: Entry) -> Any:
    if keys.is_list(kind):
        items = value if isinstance(value, list | tuple) else [] if value == "" else [value]
        return [_in_schema_form(item, keys.bare(get_args(kind)[0]), entry) for item in items]
    if entry.key[:-1] == _KEYS and isinstance(value, list):
        return ",".join(map(str, value))
    if isinstance(value, bool):
        if kind in (int, float):
            raise entry.error(Message("must be a number, not true or false."))
        return "off" if not value and "off" in keys.choices(kind) else value
    if kind is str and isinstance(value, Path):
        return str(value)
    if isinstance(value, str) and kind is not Any:
        value = value.strip()
        if kind in (int, float, bool):
            with suppress(ValueError):
                return decode(value, type=kind)
        return next((choice for choice in keys.choices(kind) if _loose(str(choice)) == _loose(value)), value)
    return value


def _loose(choice: str) -> str:
    return normalize("NFKC", choice).casefold().replace("_", "").replace("-", "").replace(" ", "")


def _secret(entry: Entry, variables: Mapping[str, str]) -> str:
    if not keys.is_secret(entry.key[-1]) or not isinstance(entry.value, str):
        return ""
    try:
        return str(resolve(entry, variables)).removeprefix("Bearer ")
    except SettingsError:
        return ""


def _culprit(location: Key, entries: Sequence[Entry]) -> Key:
    """A problem's location, without the list positions and union members that follow the key."""
    return next((e.key for e in entries if e.value != {} and location[: len(e.key)] == e.key), location)


def _explain(problem: Message, key: Key, entries: Sequence[Entry]) -> Message:
    for depth in range(len(key), 0, -1):
        for entry in reversed(entries):
            if entry.key[:depth] == key[:depth]:
                return Message.of(entry.error(problem, key))
    return Message.joined(" ", [keys.dotted(key) or Message("A setting"), problem])
