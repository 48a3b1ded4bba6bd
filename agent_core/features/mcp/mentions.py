"""Attaches the resources that a message names with `@server:scheme://path`."""

from collections.abc import Mapping

from msgspec.structs import replace

from jace.agent_core.errors import JaceError
from jace.agent_core.events import Attachment, UserMessage
from jace.agent_core.features.mcp.results import room
from jace.agent_core.features.mcp.server import Server
from jace.agent_core.features.mcp.tools import ReadResource, full_name, read_resource
from jace.agent_core.policy.action import Action
from jace.agent_core.text import one_line
from jace.agent_core.text.mentions import Mention, find_mentions, readings
from jace.agent_core.tools.base import RunContext

_SMALLEST = 200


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
                raise JaceError(f"There is no MCP server named {name}. /mcp lists them.")
            uri = _uri(mention, servers[name])
            if any(one.source == f"{name}:{uri}" for one in message.attachments):
                continue
            action = Action(full_name(name, ReadResource.own_name), "read", arguments={"uri": uri})
            if (verdict := context.policy.judge(action)).outcome == "deny":
                raise JaceError(verdict.reason.partition(" Do not ")[0])
            if left < _SMALLEST:
                raise JaceError("The message is full (prompt.attach_characters, or a quarter of the model's window).")
            read = await read_resource(servers[name], uri, context, min(left, room(context)))
        except JaceError as error:
            warnings.append(f"@{one_line(mention.target)} was not attached. {error}")
            continue
        left -= len(read.text)
        attachments = (*message.attachments, Attachment(source=f"{name}:{uri}", text=read.text))
        message = replace(message, attachments=attachments, images=(*message.images, *read.images))
    return message, warnings


def _uri(mention: Mention, server: Server) -> str:
    """The address that a mention means. Only the server's list tells where `@docs:note://a里面` ends."""
    if server.state != "ready":
        raise JaceError(f"The MCP server {server.name} is {server.state}. {server.problem}".strip())
    listed = {resource.uri for resource in server.lists.resources}
    ways = [way.path.partition(":")[2] for way in readings(mention)]
    return next((uri for uri in ways if uri in listed), ways[0] if mention.quoted else ways[0].rstrip(".,;:!?)'"))
