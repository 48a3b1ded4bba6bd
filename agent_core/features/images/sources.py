"""Gets the image that a mention or a tool call names, and stores it fitted to the model. Call it in a thread."""

import os
from pathlib import Path
from urllib.parse import unquote

from msgspec import Struct
from msgspec.structs import replace

from jace.agent_core.errors import JaceError
from jace.agent_core.events import MAIN
from jace.agent_core.events.messages import Image
from jace.agent_core.features.images.pasted import pasted_file
from jace.agent_core.features.images.settings import ImageSettings
from jace.agent_core.features.mentions.attach import check_readable, meant, names_image
from jace.agent_core.text.mentions import Mention, find_mentions
from jace.agent_core.tools.base import RunContext
from jace.agent_core.workspace import files
from jace.agent_core.workspace.clipboard import Clipboard


class ImageRequest(Struct, frozen=True):
    path: str | None
    """The image's path, or `None` for the clipboard."""
    explicit: bool = True
    """Whether the picture is clearly meant. A plain `@logo.png` may be about the file instead."""


def wanted_in(text: str, context: RunContext) -> list[ImageRequest]:
    found = (_wanted(mention, context) for mention in find_mentions(text))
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
            "There is no such file." + (" Write a path with spaces as @image:<my shot.png>" if wanted.explicit else "")
        )
    if not path.is_file():
        raise JaceError("It is not a regular file.")
    return store(load(path, context), name, context)[0]


def load(path: Path, context: RunContext) -> bytes:
    limit, size = context.config.table(ImageSettings).source_megabytes, path.stat().st_size
    if size > limit * 1e6:
        raise JaceError(f"It is {files.size(size)}, and images.source_megabytes allows {limit:g} MB.")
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
