"""Turns the blocks of an editor's prompt into one message."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from acp import RequestError, schema
from msgspec.structs import replace

from jace.agent_core.context.history import History
from jace.agent_core.engine.feature import Feature
from jace.agent_core.errors import JaceError
from jace.agent_core.events import MAIN, Attachment, UserMessage
from jace.agent_core.events.messages import Image
from jace.agent_core.features.images.settings import ImageSettings
from jace.agent_core.features.images.sources import store
from jace.agent_core.features.mentions.syntax import written
from jace.agent_core.tools.base import RunContext
from jace.agent_core.workspace.encoding import decode

Block = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)
_LINES = re.compile(r"L?(\d+)(?:[:-]L?(\d+))?")


@dataclass
class Prompt:
    text: str = ""
    attachments: list[Attachment] = field(default_factory=list)
    images: list[Image] = field(default_factory=list)


class Enclosures(Feature):
    """Adds what came with a prompt to the message that its text becomes."""

    def __init__(self) -> None:
        self.pending = Prompt()

    async def before_message(self, message: UserMessage, history: History, context: RunContext) -> UserMessage:
        if context.agent_id != MAIN:
            return message
        prompt, self.pending = self.pending, Prompt()
        attachments = (*message.attachments, *prompt.attachments)
        return replace(message, attachments=attachments, images=(*message.images, *prompt.images))


def read_prompt(blocks: Sequence[Block], context: RunContext) -> Prompt:
    """It blocks. What cannot be attached is refused, since the message makes no sense without it."""
    prompt = Prompt()
    try:
        for block in blocks:
            words = _words(block, prompt, context)
            apart = prompt.text[-1:].strip() and words[:1].strip()
            prompt.text += " " * bool(apart) + words
        if not prompt.text.strip():
            raise JaceError("The message is empty.")
    except JaceError as error:
        raise RequestError(RequestError.invalid_params().code, str(error)) from None
    return prompt


def _words(block: Block, prompt: Prompt, context: RunContext) -> str:
    """What stands for a block in the text. Its content goes into `prompt`."""
    match block:
        case schema.TextContentBlock():
            return block.text
        case schema.ImageContentBlock():
            return _image(block.data, f"image {len(prompt.images) + 1}", prompt, context)
        case schema.ResourceContentBlock():
            path, lines = _place(block.uri, context.workspace.root)
            return written(path) + lines if path else f"[{block.name}]({block.uri})"
        case schema.EmbeddedResourceContentBlock(resource=resource):
            name = "".join(_place(resource.uri, context.workspace.root)) or resource.uri
            if isinstance(resource, schema.TextResourceContents):
                return _attach(resource.text, name, prompt, context)
            if (resource.mime_type or "").startswith("image/"):
                return _image(resource.blob, name, prompt, context)
            return _attach(decode(_bytes(resource.blob, name), name)[0], name, prompt, context)
    raise JaceError("Jace takes text, images and files, but no audio.")


def _place(uri: str, root: Path) -> tuple[str, str]:
    """The path and the lines of a local file, as a mention has them. Empty for any other address."""
    if not re.match("file://(localhost)?/", uri, re.IGNORECASE):
        return "", ""
    parts = urlsplit(uri)
    path, lines = Path(url2pathname(parts.path)), _LINES.fullmatch(parts.fragment)
    name = (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()
    return name, f":{'-'.join(filter(None, lines.groups()))}" if lines else ""


def _attach(text: str, name: str, prompt: Prompt, context: RunContext) -> str:
    room = context.room_to_attach(prompt.attachments)
    if len(text) > room:
        text = f"{text[:room]}\n[Cut here, {len(text) - room:,} characters before its end.]"
    prompt.attachments.append(Attachment(source=name, text=text))
    return f"`{name}`"


def _image(data: str, name: str, prompt: Prompt, context: RunContext) -> str:
    if context.endpoint and context.endpoint.vision is False:
        raise JaceError(f"{context.endpoint.name} cannot see images. Pick a model that can with /model.")
    if len(prompt.images) == (most := context.config.table(ImageSettings).per_message):
        raise JaceError(f"A message holds at most {most} images (images.per_message).")
    try:
        prompt.images.append(store(_bytes(data, name), name, context)[0])
    except JaceError as error:
        raise JaceError(f"Cannot attach {name}. {error}") from None
    return f"[{name}]"


def _bytes(data: str, name: str) -> bytes:
    try:
        return base64.b64decode(data)
    except ValueError:
        raise JaceError(f"The data of {name} is not Base64.") from None
