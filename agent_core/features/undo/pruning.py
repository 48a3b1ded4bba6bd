"""Keeps the stores within their caps."""

import contextlib
import os
import shutil
import time
from pathlib import Path

from jace.agent_core.errors import DamagedFile, JaceError
from jace.agent_core.features.undo.settings import SnapshotSettings
from jace.agent_core.features.undo.store import LATEST, MARKER, Store

_DAY = 86_400


def bytes_in(folder: Path | str) -> int:
    total = 0
    with contextlib.suppress(OSError), os.scandir(folder) as items:
        for item in items:
            with contextlib.suppress(OSError):
                is_folder = item.is_dir(follow_symlinks=False)
                total += bytes_in(item.path) if is_folder else item.stat(follow_symlinks=False).st_size
    return total


def prune(store: Store, settings: SnapshotSettings) -> None:
    """Drop what is past a session's count or age, then the oldest turns until the size fits. The newest stays."""
    with store.lock():
        turns = store.turns()
        if expired := _expired(turns, settings):
            _drop(store, sorted(expired), repack=False)
            turns = [turn for turn in turns if turn not in expired]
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


def _expired(turns: list[Path], settings: SnapshotSettings) -> set[Path]:
    """Each session is counted alone, so that the turns of one never push out those of another."""
    sessions: dict[str, list[Path]] = {}
    for turn in turns:
        sessions.setdefault(turn.name.rpartition("-")[0], []).append(turn)
    expired: set[Path] = set()
    for own in sessions.values():
        unused = own[-1] != turns[-1] and time.time() - own[-1].stat().st_mtime > settings.keep_days * _DAY
        expired.update(own if unused else own[: -settings.max_count])
    return expired


def _drop(store: Store, turns: list[Path], repack: bool) -> None:
    for folder in turns:
        if store.git.head(folder.name) == store.git.head(LATEST):
            store.git.drop(LATEST)
        store.git.drop(folder.name)
        shutil.rmtree(folder, ignore_errors=True)
    store.git.sweep()
    store.git.collect(repack)
