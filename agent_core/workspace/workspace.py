"""One folder that agents work in, and what they share there."""

import asyncio
import contextlib
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from weakref import WeakValueDictionary

from jace.agent_core.errors import ToolError
from jace.agent_core.workspace import files
from jace.agent_core.workspace.process import Process

_REMEMBERED_BYTES = 8_000_000


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self._locks: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()
        self._processes: set[Process] = set()
        self._versions: OrderedDict[str, bytes] = OrderedDict()
        self._remembered = 0

    def resolve(self, path: str) -> Path:
        """The real path. The fence and the tools both use this, so that they mean the same file."""
        try:
            return (self.root / Path(path).expanduser()).resolve()
        except (RuntimeError, ValueError) as error:
            raise ToolError(f"{path!r} is not a usable path: {error}. Give one relative to the project.") from error

    def name(self, path: Path) -> str:
        """A real path as it is shown: relative to the project, if it is inside."""
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()

    def lock(self, path: Path) -> asyncio.Lock:
        """Hold it from reading a file to writing it."""
        return self._locks.setdefault(path, asyncio.Lock())

    async def write(self, path: Path, before: bytes | None, after: bytes) -> None:
        """Every write goes through here. It is refused unless the file still holds `before`; `None` is no file."""
        writing = asyncio.get_running_loop().run_in_executor(None, files.replace, path, before, after)
        try:
            await asyncio.shield(writing)
        finally:
            # A cancel must not release the lock while the thread is still writing.
            while not writing.done():
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.wait([writing])

    def remember(self, digest: str, data: bytes) -> None:
        """Keep what a model was shown lately, to tell it later what has changed since."""
        self._remembered += len(data) - len(self._versions.pop(digest, b""))
        self._versions[digest] = data
        while self._remembered > _REMEMBERED_BYTES:
            self._remembered -= len(self._versions.popitem(last=False)[1])

    def recall(self, digest: str) -> bytes | None:
        return self._versions.get(digest)

    def start(self, argv: Sequence[str] | str, environ: Mapping[str, str], sink: Callable[[bytes], None]) -> Process:
        """Run a program in the project. It belongs to the workspace, so it can outlive the call that started it."""
        self._processes = {process for process in self._processes if not process.gone}
        process = Process(argv, self.root, environ, sink)
        self._processes.add(process)
        return process

    async def close(self) -> None:
        """Stop every process that was started here."""
        await asyncio.gather(*(process.stop() for process in self._processes))
