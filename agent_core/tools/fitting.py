"""Fits the arguments that a model wrote to a tool's JSON Schema. Each is kept, means nothing, or is refused."""

import re
from typing import Any

from jace.agent_core.llm.call_arguments import from_text
from jace.agent_core.llm.schemas import Schema, target_of
from jace.agent_core.llm.tool_aliases import REMARKS, USUAL, Aliases, Values, plain, put

_KINDS = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}
_MOST_PARTS = 200
"""References that refer to others can multiply without bound."""


class Fitting:
    """Renames arguments, and converts a value of the wrong type that has only one reading. It checks no value."""

    def __init__(self, schema: Schema, aliases: Aliases, values: Values) -> None:
        self._root, self._aliases = schema, aliases
        self.unknown: list[str] = []
        """The arguments that the tool does not have and that ask for something."""
        self.remarks: list[str] = []
        """The arguments that were left out because they only describe the call."""
        self.values = self._object(values, self._parts([schema]), "")

    def _parts(self, schemas: list[Any]) -> list[Schema]:
        """The schemas, with those that they refer to or combine, in the order written."""
        parts: list[Schema] = []
        waiting = list(schemas)
        while waiting and len(parts) < _MOST_PARTS:
            if isinstance(part := waiting.pop(0), dict) and not any(part is each for each in parts):
                parts.append(part)
                inner = [each for key in ("allOf", "anyOf", "oneOf") for each in _listed(part.get(key))]
                if isinstance(reference := part.get("$ref"), str):
                    inner.append(target_of(reference, self._root))
                waiting[:0] = [*inner, part.get("then"), part.get("else")]
        return parts

    def _value(self, value: Any, parts: list[Schema], place: str) -> Any:
        value = _converted(value, _kinds(parts))
        if isinstance(value, dict):
            return self._object(value, parts, f"{place}.")
        if isinstance(value, list) and (items := self._parts([part.get("items") for part in parts])):
            return [self._value(item, items, f"{place}.{at}") for at, item in enumerate(value)]
        return value

    def _object(self, given: Values, parts: list[Schema], place: str) -> Values:
        tables = [part["properties"] for part in parts if isinstance(part.get("properties"), dict)]
        known = [name for table in tables for name in table]
        required = [name for part in parts for name in _listed(part.get("required"))]
        further = [part.get(key, False) for part in parts for key in ("additionalProperties", "patternProperties")]
        # By default JSON Schema allows further properties. Pydantic ignores them, so Jace's own schemas are closed.
        closed = any(part.get("additionalProperties") is False for part in parts + ([self._root] if known else []))
        invites_any = any(each is not False for each in further) or not (known or closed)
        fitted: Values = {}
        # The tool's own names come first, so that it is the other spelling that an error names.
        for key, value in sorted(given.items(), key=lambda item: closed and item[0] not in known):
            name = key if key in known or key in required else self._own_name(key, known)
            if key not in known and (invites_any or not (closed or name or key in USUAL)):
                typed = self._parts([part.get("additionalProperties") or None for part in parts])
                fitted[key] = self._value(value, typed, place + key) if typed else value
                continue
            if name is None or (name != key and name in fitted and plain(key) in REMARKS):
                self._leave_out(key, value, place)
                continue
            inner = self._parts([{} if table.get(name) is True else table.get(name) for table in tables])
            if (name != key and name in fitted and value in (None, "")) or (
                name not in required and _is_absent(value, _kinds(inner))
            ):
                continue
            put(fitted, name, self._value(value, inner, place + key), key)
        return fitted

    def _own_name(self, key: str, known: list[str]) -> str | None:
        others = self._aliases.arguments
        names = [name for name in known if plain(key) in map(plain, (name, *others.get(name, ())))]
        return names[0] if len(set(names)) == 1 else None

    def _leave_out(self, key: str, value: Any, place: str) -> None:
        if value in (None, "", [], {}):
            return
        usual = (values for name, values in {**USUAL, **self._aliases.usual}.items() if plain(name) == plain(key))
        if plain(key) in map(plain, (*REMARKS, *self._aliases.remarks)):
            self.remarks.append(place + key)
        elif from_text(value) not in next(usual, ()):
            self.unknown.append(place + key)


def _kinds(parts: list[Schema]) -> list[str]:
    """The types that a value may have. Empty if it may have any."""
    kinds: list[Any] = []
    for part in parts:
        named = part.get("type", "object" if "properties" in part else [])
        kinds += named if isinstance(named, list) else [named]
        values = [part["const"]] if "const" in part else _listed(part.get("enum"))
        kinds += [_KINDS.get(type(value), "null") for value in values]
        kinds += ["null"] if part.get("nullable") else []
    return kinds


def _is_absent(value: Any, kinds: list[str]) -> bool:
    """Whether it is a way to write "not given" that the schema has no room for."""
    if value is None:
        return bool(kinds) and "null" not in kinds
    return bool(kinds) and "string" not in kinds and value in ("", "null", "None")


def _converted(value: Any, kinds: list[str]) -> Any:
    if isinstance(value, str):
        # `portable` offers an object of free form, and a value of any type, as the text of its JSON.
        if "string" in kinds and kinds[0] != "object":
            return value
        read = from_text(value)
        kind = _KINDS.get(type(read))
        if "string" in kinds or not kinds:
            return read if kind == "object" or (kind == "array" and not kinds) else value
        if kind in kinds or (kind == "integer" and "number" in kinds):
            return read
        # With a comma or a space, it could be several items.
        return [value] if "array" in kinds and re.fullmatch(r"[^\s,\[]+", value) else value
    if isinstance(value, dict) and value and "array" in kinds and "object" not in kinds:
        return [value]
    # Not a fraction: 3.10 has already lost its last digit.
    if type(value) is int and "string" in kinds and not {"integer", "number"} & set(kinds):
        return str(value)
    return value


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
