"""Turns what a server returns into text and images for the model."""

import asyncio
import base64
import json
from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from jace.agent_core.errors import JaceError
from jace.agent_core.events.messages import Image
from jace.agent_core.features.images.settings import ImageSettings
from jace.agent_core.features.images.sources import store
from jace.agent_core.features.mcp.settings import McpSettings
from jace.agent_core.text import printable
from jace.agent_core.text.language import noted
from jace.agent_core.tools.base import RunContext, ToolResult
from jace.agent_core.workspace.files import size

if TYPE_CHECKING:
    import mcp_types as types


class Content(Struct, frozen=True):
    text: str
    images: tuple[Image, ...]


async def tool_result(result: "types.CallToolResult", source: str, context: RunContext) -> ToolResult:
    content = await read_content(result.content, source, context)
    text = content.text
    if result.structured_content is not None and not await asyncio.to_thread(_content_repeats_data, result):
        text = f"{text}\n{json.dumps(result.structured_content, ensure_ascii=False)}".lstrip("\n")
    text = cut(printable(text), room(context))
    text = noted("Error: {error}", error=text) if result.is_error else text
    return ToolResult(text, failed=result.is_error, images=content.images)


def _content_repeats_data(result: "types.CallToolResult") -> bool:
    """Whether the blocks hold all of the structured content, as the protocol advises but does not require."""
    if not result.content:
        return False
    data = result.structured_content
    texts = [block.text for block in result.content if block.type == "text"]
    values = list(map(_parsed, texts))
    blocks = [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in result.content]
    forms = [*texts, *values, *filter(None, [texts, values]), blocks]
    # SDKs put a value that is no object under a single key, and give each item of a list a block.
    return data in forms or (isinstance(data, dict) and len(data) == 1 and next(iter(data.values())) in forms)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def room(context: RunContext) -> int:
    return context.room(context.config.table(McpSettings).result_characters)


def cut(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    head, tail = text[: limit * 3 // 4], text[len(text) - limit // 4 :]
    gap = noted("[{n:,} characters are left out here. Ask for less.]", n=len(text) - len(head) - len(tail))
    return f"{head}\n{gap}\n{tail}"


async def read_content(blocks: Iterable[Any], source: str, context: RunContext) -> Content:
    """Turn a result into text and images. `blocks` are the protocol's content blocks, or a resource's contents."""

    def read() -> Content:
        images: list[Image] = []
        texts = [_text_of(block, images, source, context) for block in blocks]
        return Content(printable("\n".join(texts)), tuple(images))

    return await asyncio.to_thread(read)


def resource_block(server: str, uri: str, text: str) -> str:
    text = text.replace("</resource>", "<\\/resource>")
    return f'<resource server="{escape(server)}" uri="{escape(uri)}">\n{text}\n</resource>'


def _text_of(block: Any, images: list[Image], source: str, context: RunContext) -> str:
    match getattr(block, "type", ""):
        case "resource":
            head = noted("[Resource {uri}]", uri=block.resource.uri)
            return f"{head}\n{_text_of(block.resource, images, source, context)}"
        case "resource_link":
            return noted("[Link to the resource {uri}: {name}]", uri=block.uri, name=block.description or block.name)
    if isinstance(text := getattr(block, "text", None), str):
        return text
    kind = getattr(block, "mime_type", None) or "unknown type"
    try:
        data = base64.b64decode(getattr(block, "data", None) or getattr(block, "blob", ""))
    except ValueError:
        return noted("[Data of {kind} that is not valid base64]", kind=kind)
    if kind.startswith("text/") or kind.endswith(("json", "xml")):
        return data.decode(errors="replace")
    if not kind.startswith("image/"):
        return noted("[{size} of {kind}, which cannot be shown]", size=size(len(data)), kind=kind)
    if context.endpoint and context.endpoint.vision is False:
        return noted("[An image, which this model cannot see]")
    if len(images) == context.config.table(ImageSettings).per_message:
        return noted("[An image that is left out, as there are too many]")
    try:
        image, dimensions = store(data, source, context)
    except JaceError as error:
        return noted("[An image that cannot be shown. {error}]", error=error)
    images.append(image)
    return noted("[An image ({dimensions}), which follows]", dimensions=dimensions)
