"""The tools of a run, and `use_tool`, which reaches those that are offered on demand."""

import difflib
from collections.abc import Iterable, Iterator
from typing import Any

from jace.agent_core.errors import ToolError
from jace.agent_core.events.messages import ToolSchema
from jace.agent_core.llm.tool_aliases import plain, tool_for
from jace.agent_core.text import some
from jace.agent_core.tools.base import Tool
from jace.agent_core.tools.finder import FindTools

MCP_PREFIX = "mcp__"
"""Such tools come and go, so a reminder names them and the system prompt does not."""
_NAMES_SHOWN = 40

USE_TOOL = ToolSchema(
    name="use_tool",
    description="Call a tool that is not in this list.",
    parameters={
        "type": "object",
        # A provider that holds the model to the schema would allow only `{}` for an object with no properties.
        "properties": {"name": {"type": "string"}, "arguments": {"type": "string", "description": "JSON object"}},
        "required": ["name"],
    },
)


class Registry:
    def __init__(self, tools: Iterable[Tool[Any]] = ()) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self._finder = FindTools(self)

    def __iter__(self) -> Iterator[Tool[Any]]:
        return iter(self._tools.values())

    def __contains__(self, name: str) -> bool:
        return name in self._tools

    def remove(self, name: str) -> None:
        self._tools.pop(name, None)

    def names(self) -> str:
        """For an error message."""
        return some(list(self._tools), _NAMES_SHOWN)

    def add(self, tool: Tool[Any]) -> None:
        self._tools[tool.name] = tool

    def find(self, name: str) -> Tool[Any] | None:
        """The tool of that name, or else the one that another agent calls so."""
        if name == self._finder.name:
            return self._finder
        if tool := self._tools.get(name):
            return tool
        alike = [tool for tool in self if plain(tool.name) == plain(name)]
        return alike[0] if len(alike) == 1 else self._tools.get(tool_for(name) or "")

    def get(self, name: str) -> Tool[Any]:
        if tool := self.find(name):
            return tool
        server = name.removeprefix(MCP_PREFIX).partition("__")[0]
        if name.startswith(MCP_PREFIX) and not any(each.startswith(f"{MCP_PREFIX}{server}__") for each in self._tools):
            raise ToolError(
                f"There is no tool named {name[:100]!r}: no MCP server {server[:100]!r} offers tools now. "
                "Go on without it; /mcp shows the user each server's state."
            )
        near = difflib.get_close_matches(name[:100], self._tools, n=1)
        hint = f"Did you mean {near[0]}?" if near else f"The tools are: {self.names()}."
        raise ToolError(f"There is no tool named {name[:100]!r}. {hint}")

    def schemas(self) -> tuple[ToolSchema, ...]:
        """What goes into every request."""
        direct = tuple(tool.schema for tool in self if not tool.on_demand)
        return direct if len(direct) == len(self._tools) else (*direct, USE_TOOL)

    def prompt(self) -> str:
        more = [tool for tool in self if tool.on_demand and not tool.name.startswith(MCP_PREFIX)]
        if all(not tool.on_demand for tool in self):
            return ""
        return f"More tools, for use_tool: {' '.join(tool.signature for tool in (*more, self._finder))}"
