"""Replacing a small file so that neither a crash nor another process can damage it."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jace.agent_core.errors import SettingsError

LOCK_SECONDS = 30


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the right to change `path`, making its folder if need be. Failures to write become a `SettingsError`."""
    from filelock import FileLock, Timeout

    try:
        make_private_folder(path.parent)
        with FileLock(path.with_name(f".{path.name}.lock"), timeout=LOCK_SECONDS):
            yield
    except Timeout:
        raise SettingsError(f"Another Jace has held {path} for {LOCK_SECONDS} s. Close it, or try again.") from None
    except OSError as error:
        raise SettingsError(
            f"Cannot write {path}: {error.strerror or error}. Make it writable, or set JACE_HOME to another folder."
        ) from None


def make_private_folder(folder: Path) -> None:
    """Unlike `mkdir(parents=True)`, this keeps other users out of the parents that it makes too."""
    if not folder.is_dir():
        if folder.parent != folder:
            make_private_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)


def replace(path: Path, content: bytes, mode: int = 0o600) -> None:
    """Readers see the old content or the new. A symlink stays, and its target changes."""
    target = Path(os.path.realpath(path))
    descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.chmod(mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
