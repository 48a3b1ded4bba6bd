"""`find_tools`: gives the schemas of the tools that fit some names, or a wish in plain words."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import Field

from jace.agent_core.events.data import encode
from jace.agent_core.events.display import Display
from jace.agent_core.text import one_line
from jace.agent_core.tools.base import Arguments, RunContext, Tool, ToolResult

_SCHEMAS = 3
_SUMMARIES = 30
_SUMMARY_CHARACTERS = 90


class FindToolsArguments(Arguments):
    query: str = Field(description="Names, or what you want to do")


class FindTools(Tool[FindToolsArguments]):
    name = "find_tools"
    description = "Get the schemas of more tools."
    arguments = FindToolsArguments
    effect = "read"
    on_demand = True

    def __init__(self, tools: Iterable[Tool[Any]]) -> None:
        self._tools = tools

    async def preview(self, arguments: FindToolsArguments, context: RunContext) -> Display:
        return Display(verb="Find tools", subject=arguments.query)

    async def run(self, arguments: FindToolsArguments, context: RunContext) -> ToolResult:
        words = arguments.query.lower().replace(",", " ").split()
        named = [tool for tool in self._tools if tool.name.lower() in words]
        if len(named) == len(set(words)) > 0:
            return ToolResult(_schemas(named))
        hidden = [tool for tool in self._tools if tool.on_demand and tool not in named]
        scored = sorted(zip(_scores(arguments.query, hidden), hidden, strict=True), key=lambda each: -each[0])
        best = [*named, *(tool for score, tool in scored[:_SCHEMAS] if score)]
        # No ranking knows every way to say a thing. The model does, so it sees the others too, ready to call.
        others = [tool for _, tool in scored if tool not in best]
        lines = [f"{t.signature}: {one_line(t.description, _SUMMARY_CHARACTERS)}" for t in others[:_SUMMARIES]]
        if others[_SUMMARIES:]:
            lines.append(f"[{len(others) - _SUMMARIES} more. Ask in other words to see them.]")
        head = _schemas(best) or "No tool has those words."
        return ToolResult("\n".join([head, "Other tools:", *lines]) if lines else head)


def _schemas(tools: Iterable[Tool[Any]]) -> str:
    return "\n".join(encode(tool.schema).decode() for tool in tools)


def _scores(query: str, tools: Sequence[Tool[Any]]) -> list[float]:
    """A word counts more in a name than in a description, more than its synonyms, and more the rarer it is."""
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
