"""One folder that agents work in, and what they share there."""

import asyncio
import contextlib
import errno
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Literal
from weakref import WeakValueDictionary

from msgspec import Struct

from jace.agent_core.errors import ToolError
from jace.agent_core.settings.config import Config
from jace.agent_core.workspace import edit_journal, files
from jace.agent_core.workspace.process import Process, Sink
from jace.agent_core.workspace.programs import find_program
from jace.agent_core.workspace.sandbox import Sandbox

_REMEMBERED_BYTES = 8_000_000
_KEPT_BYTES = 32_000_000


class Finished(Struct, frozen=True):
    code: int | None
    """The exit code, or `None` if it ran out of time."""
    output: bytes
    errors: bytes
    cut: bool
    """Whether there was more output than is kept."""


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.sandbox: Sandbox | None = None
        """The sandbox in which programs now start."""
        self.always_confined = False
        """Whether `--sandbox` is or was on, so that no mode or answer lets a program out."""
        self._own_sandbox: Sandbox | None = None
        self._making_sandbox = asyncio.Lock()
        self.variables: Mapping[str, str] = {}
        """What command lines need here, beside the usual environment."""
        self._locks: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()
        self._processes: set[Process] = set()
        self._versions: OrderedDict[str, bytes] = OrderedDict()
        self._remembered = 0

    def resolve(self, path: str) -> Path:
        """The real path. The policy and the tools both use this, so that they mean the same file."""
        try:
            native = files.native_path(path)
            real = files.without_links(self.root, native) or (self.root / Path(native).expanduser()).resolve()
        except (RuntimeError, ValueError) as error:
            raise ToolError(
                "{path!r} is not a usable path: {error}. Give one relative to the project.", path=path, error=error
            ) from error
        # Or a write would give the file the spelling that it was asked for by.
        return files.as_on_disk(self.root, real)

    def name(self, path: Path) -> str:
        return files.name_in(self.root, path)

    def locate(self, path: str) -> tuple[Path, str]:
        """The real path, and its name."""
        real = self.resolve(path)
        return real, self.name(real)

    def lock(self, path: Path) -> asyncio.Lock:
        """The lock to hold from reading a file to writing it."""
        return self._locks.setdefault(path, asyncio.Lock())

    async def write(self, path: Path, before: bytes | None, after: bytes) -> None:
        """Replace a file, unless it no longer holds `before`. `None` stands for no file."""
        await _to_its_end(partial(files.replace, path, before, after))

    async def write_together(self, changes: Sequence[files.Change], config: Config) -> None:
        """`write` for all the files or none, also on a cancel or a kill."""
        await _to_its_end(partial(edit_journal.write_together, changes, config))

    def remember(self, digest: str, data: bytes) -> None:
        """Keep what a model was shown lately, to tell it later what has changed since."""
        self._remembered += len(data) - len(self._versions.pop(digest, b""))
        self._versions[digest] = data
        while self._remembered > _REMEMBERED_BYTES:
            self._remembered -= len(self._versions.popitem(last=False)[1])

    def recall(self, digest: str) -> bytes | None:
        return self._versions.get(digest)

    def start(
        self,
        argv: Sequence[str] | str,
        environ: Mapping[str, str],
        sink: Sink,
        errors: Sink | None = None,
        stdin: bytes | Iterable[bytes] = b"",
        folder: Path | None = None,
        sandbox: Sandbox | Literal["usual"] | None = "usual",
    ) -> Process:
        """Run a program in the project, or in `folder`. It belongs to the workspace, so it can outlive its call.

        Raises `FileNotFoundError` if there is no such program.
        """
        if not isinstance(argv, str):
            argv = [self._program(argv[0], environ), *argv[1:]]
            if any("\0" in word for word in argv):
                raise ToolError("An argument holds a NUL character, which no program can be given. Leave it out.")
            if sandbox := self.sandbox if sandbox == "usual" else sandbox:
                argv = sandbox.wrap(argv, self.root, folder)
        self._processes = {process for process in self._processes if not process.gone}
        process = Process(argv, folder or self.root, environ, sink, errors, stdin)
        self._processes.add(process)
        return process

    async def run(
        self, argv: Sequence[str], environ: Mapping[str, str], *, stdin: bytes = b"", seconds: float | None = 60
    ) -> Finished:
        """Run a short program to its end. It is stopped after `seconds`, or on a cancel."""
        output, errors = bytearray(), bytearray()

        def keep(kept: bytearray, data: bytes) -> None:
            kept += data[: _KEPT_BYTES - len(kept)]

        process = self.start(argv, environ, partial(keep, output), partial(keep, errors), stdin)
        ended = False
        try:
            ended = await process.wait(seconds)
        finally:
            if not ended:
                await process.stop()
        return Finished(process.code if ended else None, bytes(output), bytes(errors), len(output) == _KEPT_BYTES)

    async def own_sandbox(self, config: Config) -> Sandbox:
        """This workspace's sandbox, made at the first call. Raises `SettingsError` where that cannot work."""
        async with self._making_sandbox:
            self._own_sandbox = self._own_sandbox or await asyncio.to_thread(Sandbox, config)
            return self._own_sandbox

    async def close(self) -> None:
        """Stop every process that was started here."""
        await asyncio.gather(*(process.stop() for process in self._processes))
        if sandbox := self._own_sandbox:
            self._own_sandbox = None
            await asyncio.to_thread(sandbox.close)

    def _program(self, name: str, environ: Mapping[str, str]) -> str:
        # A formatter often lies in the project's own environment. The git that Jace runs unasked never may.
        outside = self.root if name == "git" else None
        found = find_program(name if Path(name).name == name else str(self.root / name), environ, outside=outside)
        if not found:
            raise FileNotFoundError(errno.ENOENT, "No such program", name)
        return found


async def _to_its_end(write: Callable[[], None]) -> None:
    writing = asyncio.get_running_loop().run_in_executor(None, write)
    try:
        await asyncio.shield(writing)
    finally:
        # A cancel must not release a file's lock while the thread is still writing.
        while not writing.done():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.wait([writing])
