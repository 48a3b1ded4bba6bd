"""Merges values from all layers into checked settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args
from unicodedata import normalize

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from jace.agent_core.errors import SettingsError
from jace.agent_core.settings import keys
from jace.agent_core.settings.entries import Entry
from jace.agent_core.settings.expand import MissingVariable, TooLong, expand, map_strings
from jace.agent_core.settings.keys import Key
from jace.agent_core.settings.redact import redact
from jace.agent_core.settings.schema import AllSettings, Settings

ADDING_UP = frozenset({("permissions", "allow"), ("permissions", "deny"), ("permissions", "add_dirs")})
_EXPECTED = {
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "string": "text in quotes",
    "tuple": 'a list, such as ["one", "two"]',
    "list": 'a list, such as ["one", "two"]',
}

_PROBLEMS = 20
"""The most to report: finding the line of each one reads the file again."""


@dataclass(frozen=True)
class Merged:
    settings: Settings
    sources: dict[str, str]
    unresolved: dict[Key, str]
    secrets: set[str] = field(repr=False)


def merge(entries: Sequence[Entry], variables: Mapping[str, str]) -> Merged:
    """`entries` run from the weakest to the strongest."""
    winners: dict[Key, list[Entry]] = {}
    for entry in entries:
        winners[entry.key] = [*winners.get(entry.key, []), entry] if entry.key in ADDING_UP else [entry]
    secrets = {secret for entry in entries if (secret := _secret(entry, variables))}
    tree: dict[str, Any] = {}
    sources, unresolved = {}, {}
    for key, group in winners.items():
        try:
            values = [resolve(entry, variables) for entry in group]
        except _Unresolved as error:
            if key[0] != "platforms":
                raise SettingsError(str(error)) from None
            # Left as written, an address fails. Left out, it would send the key to the series' own server.
            unresolved[key], values = str(error), ["" if keys.is_secret(key[-1]) else group[0].value]
        value = [item for items in values for item in items] if key in ADDING_UP else values[0]
        table = tree
        for name in key[:-1]:
            if not isinstance(table.get(name), dict):
                table[name] = {}
            table = table[name]
        if value == {} and keys.kind_of(key) is not str:
            table.setdefault(key[-1], {})
        else:
            table[key[-1]] = value
            sources[".".join(key)] = ", ".join(dict.fromkeys(entry.source for entry in group))
    try:
        return Merged(AllSettings.model_validate(tree), sources, unresolved, secrets)
    except ValidationError as error:
        # A list whose item is bad may be reported as too short as well, and a union once for each member.
        problems = {_culprit(details, entries): details for details in reversed(error.errors()[:_PROBLEMS])}
        lines = [_explain(details, key, entries) for key, details in reversed(problems.items())]
        lines += ["There may be more. Mend these first."] * (error.error_count() > _PROBLEMS)
        raise SettingsError(redact("\n".join(lines), secrets)) from None


class _Unresolved(SettingsError):
    """A value refers to a variable that is not set."""


def resolve(entry: Entry, variables: Mapping[str, str]) -> Any:
    """The value with variables filled in, in the form that the schema expects."""
    try:
        value = map_strings(entry.value, lambda text: expand(text, variables)) if entry.file else entry.value
    except MissingVariable as error:
        raise _Unresolved(str(entry.error(str(error)))) from None
    except TooLong as error:
        raise entry.error(str(error)) from None
    return _tidy(value, keys.kind_of(entry.key), entry)


def _tidy(value: Any, kind: Any, entry: Entry) -> Any:
    if keys.is_list(kind):
        items = value if isinstance(value, list | tuple) else [] if value == "" else [value]
        return [_tidy(item, keys.bare(get_args(kind)[0]), entry) for item in items]
    if isinstance(value, bool):
        if kind in (int, float):
            raise entry.error("must be a number, not true or false.")
        return "off" if not value and "off" in keys.choices(kind) else value
    if kind is str and isinstance(value, Path):
        return str(value)
    if isinstance(value, str) and kind is not Any:
        value = value.strip()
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


def _culprit(details: ErrorDetails, entries: Sequence[Entry]) -> Key:
    """pydantic's location, without the list positions and union members that follow the key."""
    location = tuple(map(str, details["loc"]))
    return next((e.key for e in entries if e.value != {} and location[: len(e.key)] == e.key), location)


def _explain(details: ErrorDetails, key: Key, entries: Sequence[Entry]) -> str:
    kind, _, failure = details["type"].partition("_")
    if kind == "missing":
        problem = "is missing. Add it"
    elif failure in ("type", "parsing", "from_float") and kind in _EXPECTED:
        problem = f"must be {_EXPECTED[kind]}"
    else:
        message = details["msg"].removeprefix("Value error, ")
        subject, should, rest = message.partition(" should ")
        problem = f"must {rest}" if should and " " not in subject else f"is not valid: {message}"
    problem = problem.rstrip(".") + "."
    for depth in range(len(key), 0, -1):
        for entry in reversed(entries):
            if entry.key[:depth] == key[:depth]:
                return str(entry.error(problem, key))
    return f"{keys.dotted(key) or 'A setting'} {problem}"
