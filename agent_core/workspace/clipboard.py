"""Reads the system's clipboard."""

import base64
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from jace.agent_core.errors import JaceError
from jace.agent_core.text.language import Message
from jace.agent_core.workspace.image_formats import is_image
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


def _from_applescript(output: bytes) -> bytes:
    return bytes.fromhex(output.decode().strip().removeprefix("«data PNGf").removesuffix("»"))


_IMAGE_READERS: list[Reader] = [
    *((("wl-paste", "--no-newline", "--type", kind), bytes) for kind in _TYPES),
    *((("xclip", "-selection", "clipboard", "-t", kind, "-o"), bytes) for kind in _TYPES),
    (("pngpaste", "-"), bytes),
    (("osascript", "-e", "the clipboard as «class PNGf»"), _from_applescript),
    ((*_POWERSHELL, _WINDOWS_IMAGE), base64.b64decode),
]


class Clipboard(Struct, frozen=True):
    """The clipboard that these variables lead to. No program of the project reads it. Call it in a thread."""

    environ: Mapping[str, str]
    project: Path
    seconds: float

    def image(self) -> bytes | None:
        # xclip answers with what it has, whatever type was asked for.
        return next(filter(is_image, self._outputs(_IMAGE_READERS)), None)

    def text(self) -> str:
        texts = (output for output in self._outputs(_TEXT_READERS) if b"\0" not in output)
        return next(texts, b"").decode(errors="replace")

    def lacking(self, what: Literal["image", "image or text"]) -> JaceError:
        """An error that gives the likeliest reason why `what` was not found on the clipboard."""
        environ = self.environ
        advice = Message("Save the image and name it with @image:PATH.")
        if "SSH_CONNECTION" in environ and "DISPLAY" not in environ:
            return JaceError("Over SSH, Jace cannot reach your clipboard. {advice}", advice=advice)
        if not any(find_program(command[0], environ, outside=self.project) for command, _ in _IMAGE_READERS):
            return JaceError(
                "No program to read the clipboard is installed (wl-clipboard or xclip). {advice}", advice=advice
            )
        return JaceError(
            "The clipboard holds no image." if what == "image" else "The clipboard holds no image or text."
        )

    def _outputs(self, readers: list[Reader]) -> Iterator[bytes]:
        seconds, environ = self.seconds, self.environ
        for (name, *arguments), unpack in readers:
            if not (program := find_program(name, environ, outside=self.project)):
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
                raise JaceError(
                    "{name} did not answer within {seconds:g} s (images.clipboard_timeout).", name=name, seconds=seconds
                ) from None
            except (OSError, ValueError, subprocess.CalledProcessError):
                continue
            if output:
                yield output
