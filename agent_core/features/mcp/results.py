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
    return ToolResult(f"Error: {text}" if result.is_error else text, failed=result.is_error, images=content.images)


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
    return f"{head}\n[{len(text) - len(head) - len(tail):,} characters are left out here. Ask for less.]\n{tail}"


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
            return f"[Resource {block.resource.uri}]\n{_text_of(block.resource, images, source, context)}"
        case "resource_link":
            return f"[Link to the resource {block.uri}: {block.description or block.name}]"
    if isinstance(text := getattr(block, "text", None), str):
        return text
    kind = getattr(block, "mime_type", None) or "unknown type"
    try:
        data = base64.b64decode(getattr(block, "data", None) or getattr(block, "blob", ""))
    except ValueError:
        return f"[Data of {kind} that is not valid base64]"
    if kind.startswith("text/") or kind.endswith(("json", "xml")):
        return data.decode(errors="replace")
    if not kind.startswith("image/"):
        return f"[{size(len(data))} of {kind}, which cannot be shown]"
    if context.endpoint and context.endpoint.vision is False:
        return "[An image, which this model cannot see]"
    if len(images) == context.config.table(ImageSettings).per_message:
        return "[An image that is left out, as there are too many]"
    try:
        image, dimensions = store(data, source, context)
    except JaceError as error:
        return f"[An image that cannot be shown. {error}]"
    images.append(image)
    return f"[An image ({dimensions}), which follows]"
