"""Ctrl+V: keeps the clipboard's image as it is now, so that several can be pasted into one message."""

import asyncio
import contextlib
import hashlib
import re
import time
from pathlib import Path

from jace.agent_core.errors import JaceError
from jace.agent_core.features.images import clipboard
from jace.agent_core.features.images.settings import ImageSettings
from jace.agent_core.settings import atomic
from jace.agent_core.settings.config import Config

_NAME = re.compile(r"pasted-[0-9a-f]{10}(?![A-Za-z0-9/_-]|\.\w)")
_DAY = 86_400


async def paste(config: Config, before: str = "") -> str:
    """What to insert after `before`: the mention of the clipboard's image, or else its text. Raises `JaceError`."""
    if image := await asyncio.to_thread(clipboard.read_image, config):
        return f"{' ' * bool(before[-1:].strip())}@image:{await asyncio.to_thread(_keep, image, config)} "
    if text := await asyncio.to_thread(clipboard.read_text, config):
        return text
    raise clipboard.lacking("image or text", config)


def pasted_file(target: str, config: Config) -> Path | None:
    """Where the image is kept, if a mention names a pasted one."""
    name = _NAME.match(target)
    return _folder(config) / name[0] if name else None


def _folder(config: Config) -> Path:
    return config.folder("state") / "pasted"


def _keep(image: bytes, config: Config) -> str:
    path = _folder(config) / f"pasted-{hashlib.sha256(image).hexdigest()[:10]}"
    try:
        atomic.make_private_folder(path.parent)
        atomic.replace(path, image)
    except OSError as error:
        raise JaceError(f"The image cannot be kept in {path.parent}: {error.strerror}.") from None
    for old in path.parent.glob("pasted-*"):
        with contextlib.suppress(OSError):
            if time.time() - old.stat().st_mtime > config.table(ImageSettings).paste_days * _DAY:
                old.unlink()
    return path.name
