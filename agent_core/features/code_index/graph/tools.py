"""code_graph and code_outline."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from pydantic import Field

from jace.agent_core.errors import ToolError
from jace.agent_core.events.display import Display
from jace.agent_core.features.code_index.settings import GraphSettings
from jace.agent_core.text import count
from jace.agent_core.tools.base import A, Arguments, RunContext, Tool, ToolResult

if TYPE_CHECKING:
    from jace.agent_core.features.code_index.graph.client import GraphClient


class _GraphTool(Tool[A]):
    effect = "read"
    on_demand = True
    waits = True  # The first call reads the whole project.

    def __init__(self, client: Callable[[], "GraphClient"]) -> None:
        self._client = client


class GraphArguments(Arguments):
    symbol: str = Field(description="Cart.total, a file's path, or PATH:NAME")
    relation: str | None = Field(
        default=None,
        description="calls, extends, implements, imports or contains (both ways); callers, callees, subclasses",
    )
    depth: int = Field(default=1, ge=1)
    guesses: bool = Field(default=False, description="List guessed edges, however many")


class CodeGraphTool(_GraphTool[GraphArguments]):
    name = "code_graph"
    description = "Callers, callees, bases, subclasses, members and importers of a symbol, by file and line."
    arguments = GraphArguments

    async def preview(self, arguments: GraphArguments, context: RunContext) -> Display:
        return Display(verb="Graph", subject=f"{arguments.symbol} {arguments.relation or ''}".strip())

    async def run(self, arguments: GraphArguments, context: RunContext) -> ToolResult:
        from jace.agent_core.features.code_index.graph.wording import brief_text
        from jace.agent_core.features.code_index.sources import Project

        project = Project.of(context)
        answer = await self._client().query(project, arguments.symbol, arguments.relation or "", arguments.depth)
        subject = (await self.preview(arguments, context)).subject
        text = brief_text(
            answer, context.room(context.config.table(GraphSettings).result_characters), arguments.guesses
        )
        return ToolResult(text, Display(verb="Graph", subject=subject, note=count(len(answer.edges()), "edge")))


class OutlineArguments(Arguments):
    path: str = Field(default=".", description="A file or folder; the whole project by default")
    tokens: int | None = Field(default=None, ge=50, description="The budget")


class CodeOutline(_GraphTool[OutlineArguments]):
    name = "code_outline"
    description = "Map a file, folder or project: signatures with line numbers, keeping the most used within a budget."
    arguments = OutlineArguments

    async def preview(self, arguments: OutlineArguments, context: RunContext) -> Display:
        return Display(verb="Outline", subject=arguments.path)

    async def run(self, arguments: OutlineArguments, context: RunContext) -> ToolResult:
        from jace.agent_core.features.code_index.sources import Project

        project, settings = Project.of(context), context.config.table(GraphSettings)
        if not (place := (project.root / arguments.path).resolve()).is_relative_to(project.root):
            raise ToolError(f"{arguments.path} is outside the project, and so outside its graph.")
        tokens = min(arguments.tokens or settings.outline_tokens, context.room(settings.result_characters) // 4)
        return ToolResult(await self._client().outline(project, place.relative_to(project.root).as_posix(), tokens))
