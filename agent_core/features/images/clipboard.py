"""Reads the system's clipboard, and keeps a pasted image so that one message can have several."""

import asyncio
import base64
import contextlib
import hashlib
import re
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from jace.agent_core.errors import JaceError
from jace.agent_core.features.images import clipboard
from jace.agent_core.features.images.formats import is_image
from jace.agent_core.features.images.settings import ImageSettings
from jace.agent_core.settings import atomic
from jace.agent_core.settings.config import Config
from jace.agent_core.workspace.programs import find_program

_TYPES = [f"image/{kind}" for kind in ("png", "jpeg", "bmp", "webp", "gif", "tiff")]
_POWERSHELL = ("powershell.exe", "-NoProfile", "-NonInteractive", "-STA", "-Command")
_WINDOWS_IMAGE = (
    "Add-Type -AssemblyName System.Windows.Forms,System.Drawing; $image = [Windows.Forms.Clipboard]::GetImage();"
    " if ($image) { $png = New-Object IO.MemoryStream; $image.Save($png, [Drawing.Imaging.ImageFormat]::Png);"
    " [Convert]::ToBase64String($png.ToArray()) }"
)
# In base64, since PowerShell would write text in the console's code page.
_WINDOWS_TEXT = "[Convert]::ToBase64String([Text.Encoding]::UTF8.GetBytes([string](Get-Clipboard -Raw)))"

Reader = tuple[Sequence[str], Callable[[bytes], bytes]]
"""A command that reads the clipboard, and how to unpack what it prints."""
_TEXT_READERS: list[Reader] = [
    (("wl-paste", "--no-newline", "--type", "text"), bytes),
    (("xclip", "-selection", "clipboard", "-o"), bytes),
    (("xsel", "--clipboard", "--output"), bytes),
    (("pbpaste",), bytes),
    ((*_POWERSHELL, _WINDOWS_TEXT), base64.b64decode),
]
_NAME = re.compile(r"pasted-[0-9a-f]{10}(?![A-Za-z0-9/_-]|\.\w)")
_DAY = 86_400


def _from_applescript(output: bytes) -> bytes:
    return bytes.fromhex(output.decode().strip().removeprefix("«data PNGf").removesuffix("»"))


_IMAGE_READERS: list[Reader] = [
    *((("wl-paste", "--no-newline", "--type", kind), bytes) for kind in _TYPES),
    *((("xclip", "-selection", "clipboard", "-t", kind, "-o"), bytes) for kind in _TYPES),
    (("pngpaste", "-"), bytes),
    (("osascript", "-e", "the clipboard as «class PNGf»"), _from_applescript),
    ((*_POWERSHELL, _WINDOWS_IMAGE), base64.b64decode),
]


def read_image(config: Config) -> bytes | None:
    # xclip answers with what it has, whatever type was asked for.
    return next(filter(is_image, _outputs(_IMAGE_READERS, config)), None)


def read_text(config: Config) -> str:
    texts = (output for output in _outputs(_TEXT_READERS, config) if b"\0" not in output)
    return next(texts, b"").decode(errors="replace")


def lacking(what: str, config: Config) -> JaceError:
    """An error that gives the likeliest reason why `what` was not found on the clipboard."""
    environ = config.origin.environ
    advice = "Save the image and name it with @image:PATH."
    if "SSH_CONNECTION" in environ and "DISPLAY" not in environ:
        return JaceError(f"Over SSH, Jace cannot reach your clipboard. {advice}")
    if not any(find_program(command[0], environ, outside=config.root) for command, _ in _IMAGE_READERS):
        return JaceError(f"No program to read the clipboard is installed (wl-clipboard or xclip). {advice}")
    return JaceError(f"The clipboard holds no {what}.")


def _outputs(readers: list[Reader], config: Config) -> Iterator[bytes]:
    seconds, environ = config.table(ImageSettings).clipboard_timeout, config.origin.environ
    for (name, *arguments), unpack in readers:
        if not (program := find_program(name, environ, outside=config.root)):
            continue
        try:
            done = subprocess.run(
                [program, *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                # Without it, pbpaste writes Mac Roman.
                env={**environ, "LC_ALL": "en_US.UTF-8"} if name == "pbpaste" else environ,
                timeout=seconds,
                check=True,
            )
            output = unpack(done.stdout)
        except subprocess.TimeoutExpired:
            raise JaceError(f"{name} did not answer within {seconds:g} s (images.clipboard_timeout).") from None
        except (OSError, ValueError, subprocess.CalledProcessError):
            continue
        if output:
            yield output


async def paste(config: Config, before: str = "") -> str:
    """What to insert after `before`: the mention of the clipboard's image, or else its text. Raises `JaceError`."""
    if image := await asyncio.to_thread(clipboard.read_image, config):
        return f"{' ' if before[-1:].strip() else ''}@image:{await asyncio.to_thread(_keep, image, config)} "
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
