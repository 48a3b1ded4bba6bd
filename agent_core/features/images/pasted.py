"""Keeps each pasted image under a name, so that one message can have several."""

import contextlib
import hashlib
import re
import time
from pathlib import Path

from jace.agent_core.errors import JaceError
from jace.agent_core.features.images.settings import ImageSettings
from jace.agent_core.settings import atomic
from jace.agent_core.settings.config import Config
from jace.agent_core.text.language import Message

_NAME = re.compile(r"pasted-[0-9a-f]{10}(?![A-Za-z0-9/_-]|\.\w)")
_DAY = 86_400


def pasted_file(target: str, config: Config) -> Path | None:
    """Where the image is kept, if a mention names a pasted one."""
    name = _NAME.match(target)
    return _folder(config) / name[0] if name else None


def _folder(config: Config) -> Path:
    return config.folder("state") / "pasted"


def keep(image: bytes, config: Config) -> str:
    path = _folder(config) / f"pasted-{hashlib.sha256(image).hexdigest()[:10]}"
    try:
        atomic.make_private_folder(path.parent)
        atomic.replace(path, image)
    except OSError as error:
        raise JaceError(
            "The image cannot be kept in {parent}: {strerror}.", parent=path.parent, strerror=Message.detail(error)
        ) from None
    for old in path.parent.glob("pasted-*"):
        with contextlib.suppress(OSError):
            if time.time() - old.stat().st_mtime > config.table(ImageSettings).paste_days * _DAY:
                old.unlink()
    return path.name
