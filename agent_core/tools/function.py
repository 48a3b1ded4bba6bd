"""Makes a tool of a plain function."""

import asyncio
import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, get_args

from jace.agent_core.errors import JaceError, ToolError
from jace.agent_core.events.display import Display, Effect
from jace.agent_core.text.language import noted
from jace.agent_core.tools.arguments import Values
from jace.agent_core.tools.base import RunContext, Tool, ToolResult
from jace.agent_core.tools.registry import USE_TOOL, FindTools

ToolLike = Tool[Any] | Callable[..., Any]


class FunctionTool(Tool[Values]):
    """pydantic reads its arguments, since a function may take any type that pydantic knows, its models included."""

    arguments = Values
    built_in = False

    def __init__(self, function: Callable[..., Any], name: str, effect: Effect) -> None:
        from pydantic import PydanticUserError, create_model

        if not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
            raise JaceError(
                "{name!r} cannot name a tool. Give `name` 1 to 64 ASCII letters, digits, _ or -.", name=name
            )
        if name in (FindTools.name, USE_TOOL.name):
            raise JaceError("Jace needs the name {name} for itself. Give another `name`.", name=name)
        if effect not in get_args(Effect):
            raise JaceError(
                "The effect of {name} must be one of {effect}, not {other!r}.",
                name=name,
                effect=", ".join(get_args(Effect)),
                other=effect,
            )
        self.name, self.effect, self._function = name, effect, function
        self.description = inspect.getdoc(function) or name.replace("_", " ")
        try:
            self._parameters = list(inspect.signature(function, eval_str=True).parameters.values())
            # The fields are numbered, since a parameter's own name could be one that pydantic uses.
            fields: dict[str, Any] = {f"p{at}": _field(name, each) for at, each in enumerate(self._parameters)}
            self._model = create_model(name, **fields)
            self.parameters = {"additionalProperties": False} | self._model.model_json_schema()
        except (NameError, TypeError, ValueError, PydanticUserError) as error:
            raise JaceError(
                "The parameters of {name} cannot be described to a model: {error}", name=name, error=error
            ) from error

    def read(self, values: dict[str, Any]) -> Values:
        from pydantic import ValidationError

        try:
            read = self._model.model_validate(values)
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:8])
            raise ValueError("; ".join(problems)) from None
        pairs = zip(self._parameters, read, strict=True)
        return Values({each.name: value for each, (_, value) in pairs})

    async def preview(self, arguments: Values, context: RunContext) -> Display:
        defaults = {each.name: each.default for each in self._parameters}
        given = {name: value for name, value in arguments.by_name.items() if value is not defaults[name]}
        return Display(verb=self.name, subject=_as_json(given))

    async def run(self, arguments: Values, context: RunContext) -> ToolResult:
        values = arguments.by_name
        if inspect.iscoroutinefunction(self._function):
            result = self._function(**values)
        else:
            result = await asyncio.to_thread(_exits_as_errors(self.name)(self._function), **values)
        if inspect.isawaitable(result):
            with _exits_as_errors(self.name):
                result = await result
        if isinstance(result, bytes):
            result = result.decode(errors="replace")
        text = result if isinstance(result, str) else "" if result is None else _as_json(result)
        room = context.room(context.config.settings.tools.output_characters)
        if len(text) > room:
            text = f"{text[:room]}\n" + noted("[{n:,} more characters cut]", n=len(text) - room)
        return ToolResult(text)


def tool(function: Callable[..., Any], *, name: str = "", effect: Effect = "write") -> Tool[Any]:
    """Make a tool of a function: the docstring is its description, and the typed parameters its arguments.

    Only the effect `read` runs unasked. What the function returns or raises goes to the model.
    """
    if not callable(function):
        raise JaceError("A tool is made from a function, and {function!r} is not one.", function=function)
    return FunctionTool(function, name or getattr(function, "__name__", ""), effect)


def as_tool(given: ToolLike) -> Tool[Any]:
    return given if isinstance(given, Tool) else tool(given)


@contextmanager
def _exits_as_errors(name: str) -> Iterator[None]:
    """Raise `ToolError` for an exit, which would end Jace, and a `StopIteration`, which would hang its future."""
    try:
        yield
    except (SystemExit, StopIteration) as error:
        raise ToolError("{name} failed with {error!r}", name=name, error=error) from error


def _as_json(value: Any) -> str:
    from pydantic_core import to_json

    return to_json(value, fallback=str).decode()


def _field(tool_name: str, parameter: inspect.Parameter) -> tuple[Any, Any]:
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise JaceError(
            "{tool_name} takes {parameter}, which a model cannot give by name. Use named parameters.",
            tool_name=tool_name,
            parameter=parameter,
        )
    from pydantic import Field

    kind = str if parameter.annotation is parameter.empty else parameter.annotation
    return kind, Field(default=... if parameter.default is parameter.empty else parameter.default, alias=parameter.name)
