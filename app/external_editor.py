"""Lets the user change a text in their own editor."""

import asyncio
import os
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from jace.agent_core.errors import JaceError
from jace.agent_core.text.decoding import decode_typed
from jace.agent_core.text.language import Message
from jace.agent_core.workspace.programs import find_program

_FALLBACKS = ("editor", "nano", "vim", "vi", "notepad")


def editor_command(environ: Mapping[str, str]) -> list[str]:
    """`$VISUAL`, `$EDITOR` or a common editor, with its arguments. Raises `JaceError` if there is none to run."""
    variable = next((name for name in ("VISUAL", "EDITOR") if environ.get(name, "").strip()), None)
    if variable is None:
        if found := next(filter(None, (find_program(name, environ) for name in _FALLBACKS)), None):
            return [found]
        raise JaceError("No editor was found. Set $VISUAL or $EDITOR, for example to nano or to `code --wait`.")
    line = environ[variable].strip()
    try:
        program, *arguments = [line] if find_program(line, environ) else shlex.split(line, posix=os.name != "nt")
    except ValueError as error:
        raise JaceError(
            "${variable} is not a command line ({error}): {line}", variable=variable, error=error, line=line
        ) from None
    if found := find_program(os.path.expanduser(program.strip('"')), environ):  # noqa: PTH111
        return [found, *arguments]
    raise JaceError(
        "${variable} names {program}, which is not a program on the PATH.", variable=variable, program=program
    )


async def edit(text: str, command: list[str], environ: Mapping[str, str]) -> str:
    """Run the editor on a text. The caller must have released the terminal. Raises `JaceError` if it fails."""
    try:
        with tempfile.TemporaryDirectory(prefix="jace-") as folder:
            file = Path(folder, "prompt.md")
            file.write_text(text, "utf-8")
            if code := await run_attached([*command, str(file)], environ):
                raise JaceError(
                    "{program} ended with status {code}, so the prompt is as it was."
                    if code > 0
                    else "{program} was interrupted, so the prompt is as it was.",
                    program=Path(command[0]).name,
                    code=code,
                )
            return decode_typed(file.read_bytes()).rstrip("\r\n")
    except OSError as error:
        raise JaceError(
            "The prompt could not be edited with {program}: {reason}.",
            program=command[0],
            reason=Message.detail(error),
        ) from None


async def run_attached(command: list[str] | str, environ: Mapping[str, str], folder: str | None = None) -> int:
    """Run a program on this terminal, which the caller must have released, and return its exit code."""
    process = subprocess.Popen(command, env=environ, cwd=folder)
    try:
        with _interrupts_ignored():
            return await asyncio.to_thread(process.wait)
    finally:
        if process.returncode is None:
            process.terminate()


@contextmanager
def _interrupts_ignored() -> Iterator[None]:
    """Ignore Ctrl+C, which at a waiting editor reaches Jace too and must end only the editor."""
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
