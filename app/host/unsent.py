"""Keeps on disk what the user has written and no log holds yet: the draft, and messages that wait to be read."""

import fcntl
import os
from collections.abc import Iterable
from contextlib import suppress
from io import FileIO
from pathlib import Path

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
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # An empty file is about to be locked, and one without a name has just been taken.
                if (content := file.read()) and path.exists():
                    texts.append(content.decode(errors="replace"))
                    if self.keep(session_id, texts):
                        path.unlink()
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
                os.pwrite(self._file.fileno(), content, 0)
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
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(content)
            self._remove()
        except OSError:
            file.close()
            path.unlink()
            raise
        self._file, self._path = file, path

    def _remove(self) -> None:
        if self._file:
            self._path.unlink(missing_ok=True)
            self.close()
