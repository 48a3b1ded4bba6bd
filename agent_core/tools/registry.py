"""The tools of a run, with `use_tool` and `find_tools`, which reach those that are offered on demand."""

import difflib
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any

from msgspec import Meta

from jace.agent_core.errors import ToolError
from jace.agent_core.events.data import encode
from jace.agent_core.events.display import Display
from jace.agent_core.events.messages import ToolSchema
from jace.agent_core.llm.tool_aliases import plain, tool_for
from jace.agent_core.text import one_line, some
from jace.agent_core.text.language import Message, marked
from jace.agent_core.tools.arguments import Arguments
from jace.agent_core.tools.base import RunContext, Tool, ToolResult

MCP_PREFIX = "mcp__"
"""How the names of MCP tools start. They come and go, so a reminder lists them and the system prompt does not."""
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
_SCHEMAS = 3
_SUMMARIES = 30
_SUMMARY_CHARACTERS = 90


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
        """The tools' names, for an error message."""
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
                "There is no tool named {name!r}: no MCP server {server!r} offers tools now. Go on without it; "
                "/mcp shows the user each server's state.",
                name=name[:100],
                server=server[:100],
            )
        near = difflib.get_close_matches(name[:100], self._tools, n=1)
        hint = (
            Message("Did you mean {near}?", near=near[0])
            if near
            else Message("The tools are: {names}.", names=self.names())
        )
        raise ToolError("There is no tool named {name!r}. {hint}", name=name[:100], hint=hint)

    def schemas(self) -> tuple[ToolSchema, ...]:
        """The schemas that go into every request."""
        direct = tuple(tool.schema for tool in self if not tool.on_demand)
        return direct if len(direct) == len(self._tools) else (*direct, USE_TOOL)

    def prompt(self) -> str:
        more = [tool for tool in self if tool.on_demand and not tool.name.startswith(MCP_PREFIX)]
        if all(not tool.on_demand for tool in self):
            return ""
        return f"More tools, for use_tool: {' '.join(tool.signature for tool in (*more, self._finder))}"


class FindToolsArguments(Arguments, frozen=True):
    query: Annotated[str, Meta(description="Names, or what you want to do")]


class FindTools(Tool[FindToolsArguments]):
    """Gives the schemas of the tools that fit some names, or a request in plain words."""

    name = "find_tools"
    description = "Get the schemas of more tools."
    arguments = FindToolsArguments
    effect = "read"
    on_demand = True

    def __init__(self, tools: Iterable[Tool[Any]]) -> None:
        self._tools = tools

    async def preview(self, arguments: FindToolsArguments, context: RunContext) -> Display:
        return Display(verb=marked("Find tools"), subject=arguments.query)

    async def run(self, arguments: FindToolsArguments, context: RunContext) -> ToolResult:
        words = arguments.query.lower().replace(",", " ").split()
        named = [tool for tool in self._tools if tool.name.lower() in words]
        if len(named) == len(set(words)) > 0:
            return ToolResult(_schemas(named), local_text=_found(named))
        hidden = [tool for tool in self._tools if tool.on_demand and tool not in named]
        scored = sorted(zip(_scores(arguments.query, hidden), hidden, strict=True), key=lambda each: -each[0])
        best = [*named, *(tool for score, tool in scored[:_SCHEMAS] if score)]
        # No ranking knows every way to say a thing. The model does, so it sees the others too, ready to call.
        others = [tool for _, tool in scored if tool not in best]
        lines = [f"{t.signature}: {one_line(t.description, _SUMMARY_CHARACTERS)}" for t in others[:_SUMMARIES]]
        if others[_SUMMARIES:]:
            lines.append(f"[{len(others) - _SUMMARIES} more. Ask in other words to see them.]")
        head = _schemas(best) or "No tool has those words."
        text = "\n".join([head, "Other tools:", *lines]) if lines else head
        return ToolResult(text, local_text=_found(best))


def _found(tools: Sequence[Tool[Any]]) -> str:
    """What a person who does not read English is shown in place of the schemas, which are written for the model."""
    names = "\n".join(tool.signature for tool in tools)
    return Message(
        "The model was told how to call:\n{names}" if tools else "No tool has those words.", names=names
    ).translation


def _schemas(tools: Iterable[Tool[Any]]) -> str:
    return "\n".join(encode(tool.schema).decode() for tool in tools)


def _scores(query: str, tools: Sequence[Tool[Any]]) -> list[float]:
    """How well each tool fits. A word counts more in a name, more than its synonyms, and more the rarer it is."""
    from jace.agent_core.text.query import read_query
    from jace.agent_core.text.terms import terms_in

    texts = [(set(terms_in(tool.name)), set(terms_in(tool.description))) for tool in tools]
    scores = [0.0] * len(tools)
    for idea in read_query(query).ideas:
        weights = dict.fromkeys((*idea.related, *idea.shortened), 0.6) | {idea.term: 1.0}
        hits = [
            max(weight * (2 if term in name else term in description) for term, weight in weights.items())
            for name, description in texts
        ]
        rarity = math.log(1 + len(tools) / max(1, sum(map(bool, hits))))
        scores = [score + hit * rarity for score, hit in zip(scores, hits, strict=True)]
    return scores
