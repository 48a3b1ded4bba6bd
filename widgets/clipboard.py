"""Copies to the clipboard, and reports whether that is known to have worked."""

import asyncio
import os
import subprocess
import sys
from base64 import b64encode
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from jace.agent_core.text import printable
from jace.agent_core.text.language import marked, plural, tr
from jace.agent_core.workspace.programs import find_program

_TIMEOUT_SECONDS = 3


class Copied(NamedTuple):
    sure: bool
    """A clipboard program took the text. A terminal never says whether it did."""
    sent: bool
    """It went anywhere at all."""
    message: str


async def copy(text: str, ask_terminal: Callable[[str], object] | None) -> Copied:
    """Try the system's clipboard programs, tmux, and the terminal if there is a way to ask it."""
    text = printable(text)
    size = plural("{n} character", "{n} characters", len(text))
    if ask_terminal:
        ask_terminal(text)
    in_tmux = "TMUX" in os.environ and await asyncio.to_thread(_feed, ["tmux", "load-buffer", "-w", "-"], text)
    failed = []
    for command in _programs():
        if await asyncio.to_thread(_feed, command, text):
            return Copied(True, True, tr("Copied {size}.", size=size))
        failed.append(Path(command[0]).name)
    why = (
        tr("{programs} failed", programs=f" {tr('and')} ".join(failed))
        if failed
        else tr("found no wl-copy, xclip or xsel")
    )
    if in_tmux:
        message = marked(
            "Put {size} in tmux's buffer. The clipboard has them only if the terminal allows OSC 52 ({why})."
        )
    elif ask_terminal:
        message = marked("Sent {size} to the terminal. The clipboard has them only if it allows OSC 52 ({why}).")
    else:
        return Copied(False, False, tr("Nothing was copied: {why}. /export writes the session to a file.", why=why))
    return Copied(False, True, tr(message, size=size, why=why))


def write_osc52(text: str) -> None:
    """Ask the terminal to copy. One write to the stream that the screen uses, so it splits no other sequence."""
    if sys.__stderr__:
        sys.__stderr__.write(f"\x1b]52;c;{b64encode(text.encode()).decode()}\a")
        sys.__stderr__.flush()


def _programs() -> Iterator[list[str]]:
    # Over SSH this machine's own clipboard is not the user's, but a forwarded display is.
    local = "SSH_CONNECTION" not in os.environ
    for usable, command in (
        (local, ["pbcopy"]),
        (local, ["clip.exe"]),
        (local, ["termux-clipboard-set"]),
        (os.environ.get("WAYLAND_DISPLAY"), ["wl-copy"]),
        (os.environ.get("DISPLAY"), ["xclip", "-selection", "clipboard"]),
        (os.environ.get("DISPLAY"), ["xsel", "--clipboard", "--input"]),
    ):
        if usable and (program := find_program(command[0], os.environ)):
            yield [program, *command[1:]]


def _feed(command: list[str], text: str) -> bool:
    # Without these, Windows reads the text in its code page and macOS as Mac Roman.
    name = Path(command[0]).name
    data = text.encode("utf-16" if name == "clip.exe" else "utf-8")
    environ = {**os.environ, "LC_ALL": "en_US.UTF-8"} if name == "pbcopy" else None
    try:
        # xclip stays behind to serve the text, and would hold a pipe open.
        quiet = subprocess.DEVNULL
        subprocess.run(
            command, input=data, stdout=quiet, stderr=quiet, env=environ, timeout=_TIMEOUT_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return False
    return True
