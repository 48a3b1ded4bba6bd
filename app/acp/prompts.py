"""Turns the blocks of an editor's prompt into one message."""

import asyncio
import base64
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from acp import RequestError, schema

from jace.agent_core.errors import JaceError
from jace.agent_core.events import Attachment
from jace.agent_core.events.messages import Image
from jace.agent_core.session import Session
from jace.agent_core.text.mentions import written
from jace.agent_core.workspace.encoding import decode

Block = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)
_LINES = re.compile(r"L?(\d+)(?:[:-]L?(\d+))?")


class Prompt:
    """The message that an editor's blocks make up."""

    def __init__(self, session: Session, root: Path) -> None:
        self._session = session
        self._root = root
        self.text = ""
        self.attachments: list[Attachment] = []
        self.images: list[Image] = []

    async def read(self, blocks: Sequence[Block]) -> None:
        """Add the blocks. What cannot be attached is refused, since the message makes no sense without it."""
        try:
            for block in blocks:
                words = await self._add(block)
                self.text += f" {words}" if self.text[-1:].strip() and words[:1].strip() else words
            if not self.text.strip():
                raise JaceError("The message is empty.")
        except JaceError as error:
            raise RequestError(RequestError.invalid_params().code, error.local) from None

    async def _add(self, block: Block) -> str:
        """Attach a block's content, and return the words that stand for it in the text."""
        match block:
            case schema.TextContentBlock():
                return block.text
            case schema.ImageContentBlock():
                return await self._add_image(block.data, f"image {len(self.images) + 1}")
            case schema.ResourceContentBlock():
                path, lines = _place(block.uri, self._root)
                return written(path) + lines if path else f"[{block.name}]({block.uri})"
            case schema.EmbeddedResourceContentBlock(resource=resource):
                name = "".join(_place(resource.uri, self._root)) or resource.uri
                if isinstance(resource, schema.TextResourceContents):
                    return await self._add_text(resource.text, name)
                if (resource.mime_type or "").startswith("image/"):
                    return await self._add_image(resource.blob, name)
                text, _ = await asyncio.to_thread(decode, _bytes(resource.blob, name), name)
                return await self._add_text(text, name)
        raise JaceError("Jace takes text, images and files, but no audio.")

    async def _add_text(self, text: str, name: str) -> str:
        room = await self._session.query("attachment_room", int, attached=self.attachments)
        if len(text) > room:
            text = f"{text[:room]}\n[Cut here, {len(text) - room:,} characters before its end.]"
        self.attachments.append(Attachment(source=name, text=text))
        return f"`{name}`"

    async def _add_image(self, data: str, name: str) -> str:
        arguments = {"data": _bytes(data, name), "name": name, "attached": len(self.images)}
        self.images.append(await self._session.query("store_image", Image, **arguments))
        return f"[{name}]"


def _place(uri: str, root: Path) -> tuple[str, str]:
    """The path and the lines of a local file, as a mention has them. Empty for any other address."""
    if not re.match("file://(localhost)?/", uri, re.IGNORECASE):
        return "", ""
    parts = urlsplit(uri)
    path, lines = Path(url2pathname(parts.path)), _LINES.fullmatch(parts.fragment)
    name = (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()
    return name, f":{'-'.join(filter(None, lines.groups()))}" if lines else ""


def _bytes(data: str, name: str) -> bytes:
    try:
        return base64.b64decode(data)
    except ValueError:
        raise JaceError("The data of {name} is not Base64.", name=name) from None
