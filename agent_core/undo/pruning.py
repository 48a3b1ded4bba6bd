"""Keeps the stores within their caps."""

import contextlib
import shutil
import stat
import time
from pathlib import Path

from jace.agent_core.errors import DamagedFile, JaceError
from jace.agent_core.settings.sections.snapshots import Snapshots
from jace.agent_core.undo.store import LATEST, MARKER, Store

_DAY = 86_400


def bytes_in(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with contextlib.suppress(OSError):
            status = path.lstat()
            total += status.st_size if stat.S_ISREG(status.st_mode) else 0
    return total


def prune(store: Store, settings: Snapshots) -> None:
    """Drop the oldest turns until the count and the size fit. The newest always stays."""
    with store.lock():
        turns = store.turns()
        if len(turns) > settings.max_count:
            _drop(store, turns[: -settings.max_count], repack=False)
            turns = turns[-settings.max_count :]
        if bytes_in(store.folder) > settings.max_bytes:
            _drop(store, [], repack=True)
            # Well below the cap, so that the next turn need not repack again.
            while len(turns) > 1 and bytes_in(store.folder) > settings.max_bytes * 0.8:
                some = max(1, len(turns) // 4)
                _drop(store, turns[:some], repack=True)
                turns = turns[some:]
        (store.folder / MARKER).touch()
    for marker in store.folder.parent.glob(f"*/{MARKER}"):
        with contextlib.suppress(JaceError, OSError):
            if time.time() - marker.stat().st_mtime > settings.keep_days * _DAY:
                clean(Store(marker.parent, store.root))
                marker.unlink()


def clean(store: Store) -> int:
    """Remove all that is saved. Returns the bytes freed."""
    if not store.folder.exists():
        return 0
    try:
        store.check()
    except DamagedFile:
        (store.folder / MARKER).unlink()
    with store.lock():
        before = bytes_in(store.folder)
        for path in store.folder.iterdir():
            if path.is_dir():
                shutil.rmtree(path)
            elif path.suffix in (".note", ".tmp"):
                path.unlink()
        return before - bytes_in(store.folder)


def _drop(store: Store, turns: list[Path], repack: bool) -> None:
    for folder in turns:
        if store.git.head(folder.name) == store.git.head(LATEST):
            store.git.drop(LATEST)
        store.git.drop(folder.name)
        shutil.rmtree(folder, ignore_errors=True)
    store.git.sweep()
    store.git.collect(repack)
