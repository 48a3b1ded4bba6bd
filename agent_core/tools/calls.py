"""Turns what a model wrote into a call that can run, or into an error from which it can learn."""

import re
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from jace.agent_core.errors import ToolError
from jace.agent_core.events.data import encode
from jace.agent_core.events.messages import ToolCall
from jace.agent_core.llm.call_arguments import BadArguments, from_text, parse_arguments
from jace.agent_core.llm.schemas import Schema, target_of
from jace.agent_core.llm.tool_aliases import NONE, REMARKS, USUAL, Aliases, Values, aliases_of, plain, put
from jace.agent_core.policy.action import Action
from jace.agent_core.policy.rules import SHELL
from jace.agent_core.text import one_line, some, some_message
from jace.agent_core.text.language import Message, language, marked, noted
from jace.agent_core.tools.base import Tool
from jace.agent_core.tools.patches import from_patch_call, from_patch_command, is_patch_tool
from jace.agent_core.tools.registry import USE_TOOL, Registry
from jace.agent_core.workspace.files import respelled

_PATHS = ("path", "paths", "cwd")
CUT_OFF = marked(
    "Your reply was cut off inside this call's arguments, so the call was not run. Send less at a time: "
    "write a long file in parts, with write_file for the first and edit_file for the rest."
)
_KINDS = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}
_MOST_PARTS = 200
"""The most parts of a schema that are followed. References to references can multiply without bound."""


class Call(Struct, frozen=True):
    """A tool call whose arguments are valid."""

    id: str
    tool: Tool[Any]
    values: dict[str, Any]
    """The arguments as JSON."""
    arguments: Any
    """The same, as the tool's own model."""
    action: Action
    note: str = ""
    """For the model, after the result: what it wrote that the tool did not get."""

    def with_values(self, values: Values) -> "Call":
        return replace(_validated(self.id, self.tool, self.tool.name, values, None), note=self.note)


def read_call(call: ToolCall, registry: Registry, root: Path, cut_short: bool = False) -> Call:
    """Validate a call and give it Jace's own names, which are all that policy, hooks and the audit see.

    `cut_short` says that the reply hit the output limit in or after this call.
    """
    if cut_short and not call.arguments.strip():
        raise ToolError(CUT_OFF)
    name, values = call.name, _parse(call.arguments, cut_short)
    if name == USE_TOOL.name:
        name, values = _unwrapped(values)
    if is_patch_tool(name) and not registry.find(name):
        name, values = from_patch_call(values)
    read = _validated(call.id, registry.get(name), name, values, root)
    if read.tool.name == SHELL and (patch := from_patch_command(read.action.command, read.action.cwd)):
        name, values = patch
        return _validated(call.id, registry.get(name), name, values, root)
    return read


def _unwrapped(outer: Values) -> tuple[str, Values]:
    """The call inside a `use_tool`. Models also write its arguments beside `name`."""
    name, inner = str(outer.pop("name", "")), outer.pop("arguments", None) or {}
    values = _parse(inner) if isinstance(inner, str) else inner
    if not isinstance(values, dict):
        raise ToolError("Bad arguments for {name}: arguments must be one JSON object.", name=USE_TOOL.name)
    for key, value in outer.items():
        if value is not None and not (key in REMARKS and key in values):
            put(values, key, value, f"{key} beside arguments")
    return name, values


def _parse(raw: str, cut_short: bool = False) -> dict[str, Any]:
    try:
        return parse_arguments(raw)
    except BadArguments as error:
        quoted = raw if len(raw) <= 800 else f"{raw[:400]} … {raw[-400:]}"
        if error.cut or cut_short:
            raise ToolError("{why}\nYou wrote: {quoted}", why=Message(CUT_OFF), quoted=quoted) from None
        raise ToolError(
            "The arguments are not valid JSON ({error}), so the call was not run. Send it again.\nYou wrote: {quoted}",
            error=error,
            quoted=quoted,
        ) from None


def _validated(call_id: str, tool: Tool[Any], called: str, values: Values, root: Path | None) -> Call:
    """Validate the arguments. `called` is the name the model used. With a `root`, paths get their spelling on disk."""
    aliases, values = aliases_of(tool.name) if tool.built_in else NONE, dict(values)
    if aliases.convert:
        aliases.convert(values, called != tool.name)
    fitted = FittedArguments(tool.parameters, aliases, values)
    if fitted.unknown:
        unknown = one_line(some(fitted.unknown, 8), 400)
        raise _bad(
            tool, Message("it has no {unknown}, or not with that value, so the call was not run", unknown=unknown)
        )
    values = fitted.values
    for name, implied in aliases.implied.items():
        if plain(name) == plain(called):
            values |= {key: value for key, value in implied.items() if values.get(key) is None}
    if tool.built_in:
        # A rule's pattern is matched against the first argument, so the model must not choose which that is.
        values = {name: values[name] for name in tool.parameters.get("properties", ()) if name in values} | values
    if root and tool.built_in:
        values |= {name: _respelled(values[name], root) for name in _PATHS if name in values}
    try:
        arguments = tool.read(values)
    except ValueError as error:
        raise _bad(tool, str(error)) from None
    # To a tool that Jace does not know, a `description` may have been meant as content.
    note = ""
    if not tool.built_in and (unused := some_message(fitted.remarks, 8)):
        note = "\n" + noted("[Not passed on, as {tool} has no such argument: {names}.]", tool=tool.name, names=unused)
    return Call(call_id, tool, values, arguments, replace(tool.action(arguments), arguments=values), note)


def _respelled(value: Any, root: Path) -> Any:
    if isinstance(value, list):
        return [_respelled(each, root) for each in value]
    return respelled(value, root) if isinstance(value, str) else value


def _bad(tool: Tool[Any], problem: str | Message) -> ToolError:
    names = Message.verbatim(", ".join(tool.schema.parameters.get("properties") or ())) or Message("none")
    if tool.on_demand:  # The model has not seen its schema, and need not ask for it now.
        names = Message.both(encode(tool.schema.parameters).decode(), "" if language() == "en" else names.local)
    return ToolError(
        "Bad arguments for {name}: {problem}. It takes: {names}.", name=tool.name, problem=problem, names=names
    )


class FittedArguments:
    """What a model wrote, fitted to a tool's JSON Schema. Each argument is kept, means nothing, or is refused.

    It renames arguments, and converts a value of the wrong type that has only one reading. It checks no value.
    """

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
    """Whether a value means "not given" in a way that the schema does not allow."""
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
