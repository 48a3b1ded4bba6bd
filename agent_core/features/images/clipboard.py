"""Reads the system's clipboard through whichever program is there. Both readers block."""

import base64
import subprocess
from collections.abc import Callable, Iterator, Sequence

from jace.agent_core.errors import JaceError
from jace.agent_core.features.images.formats import is_image
from jace.agent_core.features.images.settings import ImageSettings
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
"""A command, and how to unpack what it prints."""


def _from_applescript(output: bytes) -> bytes:
    return bytes.fromhex(output.decode().strip().removeprefix("«data PNGf").removesuffix("»"))


_IMAGE_READERS: list[Reader] = [
    *((("wl-paste", "--no-newline", "--type", kind), bytes) for kind in _TYPES),
    *((("xclip", "-selection", "clipboard", "-t", kind, "-o"), bytes) for kind in _TYPES),
    (("pngpaste", "-"), bytes),
    (("osascript", "-e", "the clipboard as «class PNGf»"), _from_applescript),
    ((*_POWERSHELL, _WINDOWS_IMAGE), base64.b64decode),
]
_TEXT_READERS: list[Reader] = [
    (("wl-paste", "--no-newline", "--type", "text"), bytes),
    (("xclip", "-selection", "clipboard", "-o"), bytes),
    (("xsel", "--clipboard", "--output"), bytes),
    (("pbpaste",), bytes),
    ((*_POWERSHELL, _WINDOWS_TEXT), base64.b64decode),
]


def read_image(config: Config) -> bytes | None:
    # xclip answers with what it has, whatever type was asked for.
    return next(filter(is_image, _outputs(_IMAGE_READERS, config)), None)


def read_text(config: Config) -> str:
    texts = (output for output in _outputs(_TEXT_READERS, config) if b"\0" not in output)
    return next(texts, b"").decode(errors="replace")


def lacking(what: str, config: Config) -> JaceError:
    """The likeliest reason why `what` was not found."""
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
