"""Keeps on disk what the user has written and no log holds yet: the draft, and messages that wait to be read."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import IO

from jace.agent_core.commands.dispatch import masked
from jace.agent_core.settings.atomic import make_private_folder, private_opener
from jace.agent_core.settings.config import Config
from jace.agent_core.storage.log import LOG_FILE


class Unsent:
    """One host's file of unsent text. It is locked while the host lives, so a later host takes only what was left."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._file: FileIO | None = None
        self._path = Path()
        self._content = b""

    def take_over(self, session_id: str) -> str:
        """Move into this host's file what earlier hosts left for the session, and return it."""
        stems = dict.fromkeys((self._stem(session_id), self._project_stem))
        texts = []
        for path in [path for stem in stems for path in sorted(stem.parent.glob(f"{stem.name}*.txt"))]:
            with suppress(OSError), path.open("r+b") as file:
                _lock(file, wait=False)
                # An empty file is about to be locked, or has just been taken.
                if content := file.read():
                    texts.append(content.decode(errors="replace"))
                    if self.keep(session_id, texts):
                        _delete(file, path)
        return "\n".join(texts)

    def keep(self, session_id: str, texts: Iterable[str]) -> bool:
        """Store these in place of the last, and return whether that worked. As with the log, no write is synced."""
        content = "\n".join(masked(text) for text in texts if text.strip()).encode(errors="replace")
        try:
            if not content:
                self._remove()
            elif not self._file or self._path.parent != self._stem(session_id).parent:
                self._start(self._stem(session_id), content)
            elif content != self._content:
                self._file.seek(0)
                self._file.write(content)
                self._file.truncate(len(content))
        except OSError:
            return False
        self._content = content
        return True

    def close(self) -> None:
        """Leave the file to the next host."""
        if self._file:
            self._file.close()
            self._file = None

    @property
    def _project_stem(self) -> Path:
        return self._config.folder("state") / "unsent" / self._config.project_key

    def _stem(self, session_id: str) -> Path:
        """A session without a message has no folder, so its text goes to the next session in the working folder."""
        folder = self._config.folder("sessions") / session_id
        return folder / "unsent" if (folder / LOG_FILE).exists() else self._project_stem

    def _start(self, stem: Path, content: bytes) -> None:
        make_private_folder(stem.parent)
        path = stem.with_name(f"{stem.name}-{os.urandom(4).hex()}.txt")
        file = FileIO(path, "x", opener=private_opener)
        try:
            _lock(file, wait=True)
            file.write(content)
            self._remove()
        except OSError:
            file.close()
            path.unlink()
            raise
        self._file, self._path = file, path

    def _remove(self) -> None:
        if self._file:
            _delete(self._file, self._path)
            self._file = None


def _lock(file: IO[bytes], *, wait: bool) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(file.fileno(), msvcrt.LK_LOCK if wait else msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))


def _delete(file: IO[bytes], path: Path) -> None:
    """Empty a file while it is locked, since Windows removes only one that is closed."""
    file.truncate(0)
    file.close()
    with suppress(OSError):
        path.unlink()
