"""Gets the image that a mention or a tool call names, and stores it fitted to the model. Call it in a thread."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

from msgspec import Struct
from msgspec.structs import replace

from jace.agent_core.errors import JaceError
from jace.agent_core.events import MAIN, UserMessage
from jace.agent_core.events.messages import Image
from jace.agent_core.features.images.pasted import pasted_file
from jace.agent_core.features.images.settings import ImageSettings
from jace.agent_core.features.mentions.attach import check_readable, meant, names_image
from jace.agent_core.text.mentions import Mention, find_mentions, without_code
from jace.agent_core.tools.base import RunContext
from jace.agent_core.workspace import files
from jace.agent_core.workspace.clipboard import Clipboard
from jace.agent_core.workspace.image_formats import IMAGE_SUFFIXES

_PATH_START = re.compile(r"(?<![\w./:@<~-])(?:file://|~?/|[A-Za-z]:[\\/])", re.ASCII)
_PATH_END = re.compile(rf"(?i)\.(?:{IMAGE_SUFFIXES})(?![\w/-]|\.\w)", re.ASCII)
_SHORT_MESSAGE = 2000
"""A longer one is a log or a listing, whose paths were not pasted for their pictures."""


class ImageRequest(Struct, frozen=True):
    path: str | None
    """The image's path, or `None` for the clipboard."""
    explicit: bool = True
    """Whether the picture is clearly meant. A plain `@logo.png` may be about the file instead."""


def wanted_in(message: UserMessage, context: RunContext) -> list[ImageRequest]:
    text = message.text
    found = [_wanted(mention, context) for mention in find_mentions(text)]
    if context.agent_id == MAIN and context.asker.attended and not message.typed and len(text) <= _SHORT_MESSAGE:
        named = {one.path for one in found if one}
        found += [ImageRequest(path, explicit=False) for path in _dropped(text) if path not in named]
    # What other agents are told is written by a model, which may not reach for the clipboard.
    return [one for one in dict.fromkeys(found) if one and (one.path or context.agent_id == MAIN)]


def fetch(wanted: ImageRequest, context: RunContext) -> Image:
    """Get the image's bytes. Raises `JaceError` or `OSError`, with a reason that is meant for the user."""
    if wanted.path is None:
        config = context.config
        clipboard = Clipboard(config.origin.environ, config.root, config.table(ImageSettings).clipboard_timeout)
        if (data := clipboard.image()) is None:
            raise clipboard.lacking("image")
        return store(data, "clipboard", context)[0]
    if "://" in wanted.path:
        raise JaceError("Jace attaches local files only. Download it first.")
    if path := pasted_file(wanted.path, context.config):
        name = path.name
    else:
        path = context.workspace.resolve(wanted.path)
        name = context.workspace.name(path)
        check_readable(*_to_judge(wanted.path, path, context))
    if not path.exists():
        raise JaceError(
            "There is no such file. Write a path with spaces as @image:<my shot.png>"
            if wanted.explicit
            else "There is no such file."
        )
    if not path.is_file():
        raise JaceError("It is not a regular file.")
    return store(load(path, context), name, context)[0]


def load(path: Path, context: RunContext) -> bytes:
    limit, size = context.config.table(ImageSettings).source_megabytes, path.stat().st_size
    if size > limit * 1e6:
        raise JaceError(
            "It is {size}, and images.source_megabytes allows {limit:g} MB.", size=files.size(size), limit=limit
        )
    return path.read_bytes()


def store(data: bytes, name: str, context: RunContext) -> tuple[Image, str]:
    """Store the image, fitted. Also returns its dimensions, in words."""
    from jace.agent_core.features.images.fitting import Limits, fit

    settings, endpoint = context.config.table(ImageSettings), context.endpoint
    if endpoint is None:
        raise JaceError("No model is set.")
    limits = Limits(
        side=min(settings.max_side, endpoint.image_pixels),
        size=min(settings.max_bytes, endpoint.image_bytes),
        types=endpoint.image_types,
        source_pixels=settings.source_megapixels * 1e6,
    )
    fitted = fit(data, limits)
    blob = context.blobs.put(fitted.data, "." + fitted.media_type.removeprefix("image/"))
    return Image(blob=blob, media_type=fitted.media_type, source=name), fitted.dimensions


def _wanted(mention: Mention, context: RunContext) -> ImageRequest | None:
    if mention.kind == "clipboard":
        return ImageRequest(None)
    explicit, local = mention.kind == "image", _from_file_url(mention.target)
    if not (explicit or local or mention.kind == "path"):
        return None
    mention = replace(mention, target=local or mention.target)
    reading = meant(mention, context.workspace.root)
    if explicit:
        return ImageRequest(reading.path if reading else mention.target)
    return (
        ImageRequest(reading.path, explicit=False) if reading and names_image(reading, context.workspace.root) else None
    )


def _dropped(text: str) -> Iterator[str]:
    """The images whose full paths stand in the text, as a terminal writes them for a file that is dropped on it."""
    for line in without_code(text).splitlines():
        for end in _PATH_END.finditer(line):
            written = (line[start.start() : end.end()] for start in _PATH_START.finditer(line, 0, end.start()))
            paths = (way for each in written for way in (_from_file_url(each) or each, re.sub(r"\\(.)", r"\1", each)))
            yield from islice((path for path in paths if os.path.isfile(os.path.expanduser(path))), 1)  # noqa: PTH111, PTH113


def _from_file_url(target: str) -> str:
    if not target.lower().startswith("file://"):
        return ""
    path = unquote(target[len("file://") :].removeprefix("localhost"), errors="surrogateescape")
    return path.lstrip("/") if os.name == "nt" else path


def _to_judge(written: str, real: Path, context: RunContext) -> tuple[str, RunContext]:
    """The path for the policy. The user may name an image outside the project; a link may not lead there."""
    root = context.workspace.root
    named = Path(os.path.normpath(root / Path(written).expanduser()))
    if context.agent_id != MAIN or named.is_relative_to(root) or real.is_relative_to(root):
        return written, context
    return str(real), replace(context, policy=context.policy.for_root(real.parent))
