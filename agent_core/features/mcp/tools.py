"""A server's tools and resources as tools of Jace, and the resources that a message names with `@server:URI`."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from msgspec import Meta
from msgspec.structs import replace

from jace.agent_core.errors import JaceError
from jace.agent_core.events import Attachment, ToolOutput, UserMessage
from jace.agent_core.events.display import Display
from jace.agent_core.events.messages import ToolSchema
from jace.agent_core.features.mcp.results import read_content, resource_block, room, tool_result
from jace.agent_core.features.mcp.server import Server
from jace.agent_core.llm.schemas import portable
from jace.agent_core.llm.tokens import estimate
from jace.agent_core.policy.action import Action
from jace.agent_core.text import one_line, printable
from jace.agent_core.text.language import Message, marked, noted, tr
from jace.agent_core.text.mentions import Mention, find_mentions, readings
from jace.agent_core.tools.arguments import Arguments, Values
from jace.agent_core.tools.base import RunContext, Tool, ToolResult
from jace.agent_core.tools.registry import MCP_PREFIX

if TYPE_CHECKING:
    import mcp_types as types

A = TypeVar("A", bound=Arguments)
_OPTIONAL_SHOWN = 4
_SMALLEST = 200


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
        values = arguments.as_values()
        shown = ", ".join(f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in values.items())
        return Display(verb=marked("Call"), subject=one_line(f"{self.server.name}: {self.own_name}({shown})", 160))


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

        return await tool_result(
            await self.server.call(self.own_name, arguments.by_name, progressed), self.name, context
        )


class ListArguments(Arguments, frozen=True, kw_only=True):
    offset: Annotated[int, Meta(ge=0)] = 0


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
                offset = arguments.offset + len(shown)
                shown.append(noted("[{n} in all. For more, use offset={offset}.]", n=len(lines), offset=offset))
                break
            shown.append(line)
        total = Message.plural("It has {n} resource.", "It has {n} resources.", len(lines))
        return ToolResult("\n".join(shown) or noted(total))


class ReadArguments(ListArguments, frozen=True):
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
        text += "\n" + noted(
            "[Cut here, of {n:,} characters. For more, {tool} with offset={offset}.]",
            n=len(content.text),
            tool=tool,
            offset=offset + limit,
        )
    return ToolResult(resource_block(server.name, uri, text), images=content.images)


def index(server: Server) -> list[str]:
    """A line for each resource and each template."""
    lists = server.lists
    named = [(one.uri, one.description or one.name) for one in lists.resources]
    named += [(one.uri_template, f"(template) {one.description or one.name}") for one in lists.templates]
    return [f"{one_line(uri, 500)} - {one_line(about, 120)}" for uri, about in named]


async def attach_resources(
    message: UserMessage, servers: Mapping[str, Server], context: RunContext
) -> tuple[UserMessage, list[str]]:
    """Attach the resources that a message names, and return a warning for each that could not be."""
    left = context.room_to_attach(message.attachments)
    warnings = []
    for mention in find_mentions(message.text):
        name, _, rest = mention.target.partition(":")
        # `@https://…` is a web address, and only a server's own name makes `@docs:urn:a` a resource.
        if rest.startswith("//") or not (mention.kind == "resource" or (name in servers and ":" in rest)):
            continue
        try:
            if name not in servers:
                raise JaceError("There is no MCP server named {name}. /mcp lists them.", name=name)
            uri = _uri(mention, servers[name])
            if any(one.source == f"{name}:{uri}" for one in message.attachments):
                continue
            action = Action(full_name(name, ReadResource.own_name), "read", arguments={"uri": uri})
            if (verdict := context.policy.judge(action)).outcome == "deny":
                raise JaceError(verdict.for_user or verdict.reason)
            if left < _SMALLEST:
                raise JaceError("The message is full (prompt.attach_characters, or a quarter of the model's window).")
            read = await read_resource(servers[name], uri, context, min(left, room(context)))
        except JaceError as error:
            warnings.append(tr("@{target} was not attached. {error}", target=one_line(mention.target), error=error))
            continue
        left -= len(read.text)
        attachments = (*message.attachments, Attachment(source=f"{name}:{uri}", text=read.text))
        message = replace(message, attachments=attachments, images=(*message.images, *read.images))
    return message, warnings


def _uri(mention: Mention, server: Server) -> str:
    """The address that a mention means. Only the server's list tells where `@docs:note://a里面` ends."""
    if server.state != "ready":
        raise JaceError(
            Message.verbatim(
                tr(
                    "The MCP server {name} is {state}. {problem}",
                    name=server.name,
                    state=server.state_name,
                    problem=server.problem,
                ).strip()
            )
        )
    listed = {resource.uri for resource in server.lists.resources}
    ways = [way.path.partition(":")[2] for way in readings(mention)]
    return next((uri for uri in ways if uri in listed), ways[0] if mention.quoted else ways[0].rstrip(".,;:!?)'"))
