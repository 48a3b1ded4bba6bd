"""Turns what a model wrote into a call that can run, or into an error from which it can learn."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from jace.agent_core.errors import ToolError
from jace.agent_core.events.data import encode
from jace.agent_core.events.messages import ToolCall
from jace.agent_core.llm.call_arguments import BadArguments, parse_arguments
from jace.agent_core.llm.tool_aliases import NONE, REMARKS, Values, aliases_of, plain, put
from jace.agent_core.policy.action import Action
from jace.agent_core.policy.rules import SHELL
from jace.agent_core.text import one_line, some
from jace.agent_core.tools.base import Tool
from jace.agent_core.tools.fitting import Fitting
from jace.agent_core.tools.patches import from_patch_call, from_patch_command, is_patch_tool
from jace.agent_core.tools.registry import USE_TOOL, Registry
from jace.agent_core.workspace.files import respelled

_PATHS = ("path", "paths", "cwd")
CUT_OFF = (
    "Your reply was cut off inside this call's arguments, so the call was not run. Send less at a time: "
    "write a long file in parts, with write_file for the first and edit_file for the rest."
)


@dataclass(frozen=True)
class Call:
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
        return replace(_fitted(self.id, self.tool, self.tool.name, values, None), note=self.note)


def read_call(call: ToolCall, registry: Registry, root: Path, cut_short: bool = False) -> Call:
    """The call under Jace's own names, which are all that policy, hooks and the audit see.

    `cut_short` says that the reply hit the output limit in or after this call.
    """
    if cut_short and not call.arguments.strip():
        raise ToolError(CUT_OFF)
    name, values = call.name, _parse(call.arguments, cut_short)
    if name == USE_TOOL.name:
        name, values = _unwrapped(values)
    if is_patch_tool(name) and not registry.find(name):
        name, values = from_patch_call(values)
    read = _fitted(call.id, registry.get(name), name, values, root)
    if read.tool.name == SHELL and (patch := from_patch_command(read.action.command, read.action.cwd)):
        name, values = patch
        return _fitted(call.id, registry.get(name), name, values, root)
    return read


def _unwrapped(outer: Values) -> tuple[str, Values]:
    """The call inside a `use_tool`. Models also write its arguments beside `name`."""
    name, inner = str(outer.pop("name", "")), outer.pop("arguments", None) or {}
    values = _parse(inner) if isinstance(inner, str) else inner
    if not isinstance(values, dict):
        raise ToolError(f"Bad arguments for {USE_TOOL.name}: arguments must be one JSON object.")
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
            raise ToolError(f"{CUT_OFF}\nYou wrote: {quoted}") from None
        raise ToolError(
            f"The arguments are not valid JSON ({error}), so the call was not run. Send it again.\nYou wrote: {quoted}"
        ) from None


def _fitted(call_id: str, tool: Tool[Any], called: str, values: Values, root: Path | None) -> Call:
    """`called` is the name that the model used. With a `root`, paths are spelled as the files there spell them."""
    aliases, values = aliases_of(tool.name) if tool.built_in else NONE, dict(values)
    if aliases.convert:
        aliases.convert(values, called != tool.name)
    fitting = Fitting(tool.parameters, aliases, values)
    if fitting.unknown:
        unknown = one_line(some(fitting.unknown, 8), 400)
        raise _bad(tool, f"it has no {unknown}, or not with that value, so the call was not run")
    values = fitting.values
    for name, implied in aliases.implied.items():
        if plain(name) == plain(called):
            values |= {key: value for key, value in implied.items() if values.get(key) is None}
    if tool.built_in:
        # A rule's pattern is matched against the first argument, so the model must not choose which that is.
        values = {name: values[name] for name in tool.parameters.get("properties", ()) if name in values} | values
    if root and tool.built_in:
        values |= {name: _respelled(values[name], root) for name in _PATHS if name in values}
    try:
        arguments = tool.arguments.model_validate(values)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, each['loc'])) or 'arguments'}: {each['msg']}" for each in error.errors()[:8])
        raise _bad(tool, "; ".join(problems)) from None
    # To a tool that Jace does not know, a `description` may have been meant as content.
    unused = "" if tool.built_in else some(fitting.remarks, 8)
    note = f"\n[Not passed on, as {tool.name} has no such argument: {unused}.]" if unused else ""
    return Call(call_id, tool, values, arguments, replace(tool.action(arguments), arguments=values), note)


def _respelled(value: Any, root: Path) -> Any:
    if isinstance(value, list):
        return [_respelled(each, root) for each in value]
    return respelled(value, root) if isinstance(value, str) else value


def _bad(tool: Tool[Any], problem: str) -> ToolError:
    names = ", ".join(tool.schema.parameters.get("properties") or ()) or "none"
    if tool.on_demand:  # The model has not seen its schema, and need not ask for it now.
        names = encode(tool.schema.parameters).decode()
    return ToolError(f"Bad arguments for {tool.name}: {problem}. It takes: {names}.")
