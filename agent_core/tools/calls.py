"""Turns what a model wrote into a call that can run, or into an error from which it can learn."""

from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError

from jace.agent_core.call_arguments import BadArguments, parse_arguments
from jace.agent_core.errors import ToolError
from jace.agent_core.messages import ToolCall
from jace.agent_core.policy.action import Action
from jace.agent_core.tools.base import Tool
from jace.agent_core.tools.registry import USE_TOOL, Registry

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

    def with_values(self, values: dict[str, Any]) -> "Call":
        return _validated(self.id, self.tool, values)


def read_call(call: ToolCall, registry: Registry, cut_short: bool = False) -> Call:
    """`cut_short` says that the reply hit the output limit in or after this call."""
    if cut_short and not call.arguments.strip():
        raise ToolError(CUT_OFF)
    name, values = call.name, _parse(call.arguments, cut_short)
    if name == USE_TOOL.name:
        name, inner = str(values.get("name", "")), values.get("arguments") or {}
        values = _parse(inner) if isinstance(inner, str) else inner
    return _validated(call.id, registry.get(name), values)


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


def _validated(call_id: str, tool: Tool[Any], values: dict[str, Any]) -> Call:
    try:
        arguments = tool.arguments.model_validate(values)
    except ValidationError as error:
        problems = "; ".join(
            f"{'.'.join(map(str, problem['loc'])) or 'arguments'}: {problem['msg']}" for problem in error.errors()[:8]
        )
        names = ", ".join(tool.schema.parameters.get("properties", ())) or "none"
        raise ToolError(f"Bad arguments for {tool.name}: {problems}. It takes: {names}.") from None
    return Call(call_id, tool, values, arguments, replace(tool.action(arguments), arguments=values))
