"""Large results, images and command logs, kept as files beside the session log."""

import contextlib
import os
from pathlib import Path


class Blobs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, name: str) -> Path:
        return self.folder / Path(name).name

    def put(self, data: bytes, suffix: str = ".txt") -> str:
        """Store bytes under a name made from their content."""
        import hashlib  # It loads OpenSSL, which a screen that only reads does without.

        name = hashlib.sha256(data).hexdigest()[:24] + suffix
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = self.path(name)
        if not path.exists() or path.stat().st_size != len(data):
            path.write_bytes(data)
        return name

    def reserve(self, suffix: str = ".log") -> str:
        """A new name for a file that the caller writes bit by bit, or does without."""
        with contextlib.suppress(OSError):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return os.urandom(6).hex() + suffix

    def read(self, name: str) -> bytes:
        return self.path(name).read_bytes()

    def text(self, name: str) -> str:
        try:
            return self.read(name).decode(errors="replace")
        except OSError as error:
            return f"[This result was kept in {name}, which cannot be read: {error.strerror}.]"
