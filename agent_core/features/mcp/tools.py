"""A server's tools and resources, as tools of Jace."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel, Field, RootModel

from jace.agent_core.events import ToolOutput
from jace.agent_core.events.display import Display
from jace.agent_core.events.messages import ToolSchema
from jace.agent_core.features.mcp.results import read_content, resource_block, room, tool_result
from jace.agent_core.features.mcp.server import Server
from jace.agent_core.llm.schemas import portable
from jace.agent_core.llm.tokens import estimate
from jace.agent_core.text import count, one_line, printable
from jace.agent_core.tools.base import Arguments, RunContext, Tool, ToolResult
from jace.agent_core.tools.registry import MCP_PREFIX

if TYPE_CHECKING:
    import mcp_types as types

A = TypeVar("A", bound=BaseModel)
Values = RootModel[dict[str, Any]]
_OPTIONAL_SHOWN = 4


def full_name(server: str, own_name: str) -> str:
    return re.sub(r"[^\w-]", "_", f"{MCP_PREFIX}{server}__{own_name}")


def tools_of(server: Server) -> "Iterator[McpTool[Any]]":
    own = {tool.name: tool for tool in server.lists.tools}
    yield from (ServerTool(server, tool) for tool in own.values())
    if server.lists.has_resources:
        yield from (kind(server) for kind in (ListResources, ReadResource) if kind.own_name not in own)


def cost(schema: ToolSchema) -> int:
    """The tokens that a schema takes in a request."""
    sent = portable(schema)
    function = {"name": sent.name, "description": sent.description, "parameters": sent.parameters}
    return estimate(json.dumps({"type": "function", "function": function}, ensure_ascii=False))


class McpTool(Tool[A]):
    on_demand = waits = True
    own_name: str

    def __init__(self, server: Server) -> None:
        self.server = server
        self.name = full_name(server.name, self.own_name)

    @cached_property
    def tokens(self) -> int:
        return cost(self.schema)

    async def preview(self, arguments: A, context: RunContext) -> Display:
        values = arguments.model_dump(exclude_defaults=True)
        shown = ", ".join(f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in values.items())
        return Display(verb="Call", subject=one_line(f"{self.server.name}: {self.own_name}({shown})", 160))


class ServerTool(McpTool[Values]):
    arguments = Values
    built_in = False

    def __init__(self, server: Server, tool: "types.Tool") -> None:
        self.own_name = tool.name
        super().__init__(server)
        self.description = printable(tool.description or tool.title or "")
        self.parameters = tool.input_schema
        believed = (
            server.name in server.settings.trust_read_only and tool.annotations and tool.annotations.read_only_hint
        )
        self.effect = "read" if believed else "write"

    @cached_property
    def schema(self) -> ToolSchema:
        return ToolSchema(name=self.name, description=self.description, parameters=self.parameters)

    @property
    def signature(self) -> str:
        required, properties = self.parameters.get("required"), self.parameters.get("properties")
        optional = [f"{name}?" for name in properties] if isinstance(properties, dict) else []
        names = required if required and isinstance(required, list) else optional[:_OPTIONAL_SHOWN]
        return f"{self.name}({one_line(','.join(map(str, names)), 120)})"

    async def run(self, arguments: Values, context: RunContext) -> ToolResult:
        def progressed(line: str) -> None:
            context.emit(ToolOutput(call_id=context.call_id, text=f"{one_line(line)}\n"))

        return await tool_result(await self.server.call(self.own_name, arguments.root, progressed), self.name, context)


class ListArguments(Arguments):
    offset: int = Field(default=0, ge=0)


class ListResources(McpTool[ListArguments]):
    own_name = "list_resources"
    description = "List this server's resources."
    arguments = ListArguments
    effect = "read"

    async def run(self, arguments: ListArguments, context: RunContext) -> ToolResult:
        await self.server.ready()
        lines, left = index(self.server), room(context)
        shown: list[str] = []
        for line in lines[arguments.offset :]:
            if (left := left - len(line) - 1) < 0 and shown:
                shown.append(f"[{len(lines)} in all. For more, use offset={arguments.offset + len(shown)}.]")
                break
            shown.append(line)
        return ToolResult("\n".join(shown) or f"It has {count(len(lines), 'resource')}.")


class ReadArguments(ListArguments):
    uri: str


class ReadResource(McpTool[ReadArguments]):
    own_name = "read_resource"
    description = "Read one of this server's resources."
    arguments = ReadArguments
    effect = "read"

    async def run(self, arguments: ReadArguments, context: RunContext) -> ToolResult:
        result = await read_resource(self.server, arguments.uri, context, room(context), arguments.offset)
        return replace(result, images=()) if arguments.offset else result


async def read_resource(server: Server, uri: str, context: RunContext, limit: int, offset: int = 0) -> ToolResult:
    content = await read_content((await server.read(uri)).contents, uri, context)
    text = content.text[offset : offset + limit]
    if len(content.text) > offset + limit:
        tool = full_name(server.name, ReadResource.own_name)
        text += f"\n[Cut here, of {len(content.text):,} characters. For more, {tool} with offset={offset + limit}.]"
    return ToolResult(resource_block(server.name, uri, text), images=content.images)


def index(server: Server) -> list[str]:
    """A line for each resource and each template."""
    lists = server.lists
    named = [(one.uri, one.description or one.name) for one in lists.resources]
    named += [(one.uri_template, f"(template) {one.description or one.name}") for one in lists.templates]
    return [f"{one_line(uri, 500)} - {one_line(about, 120)}" for uri, about in named]
