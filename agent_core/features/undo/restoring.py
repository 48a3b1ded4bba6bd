"""Replaces several files: all of them or none, even if Jace is killed on the way."""

import contextlib
import os
import stat
from pathlib import Path

import msgspec
from msgspec.structs import replace

from jace.agent_core.errors import JaceError
from jace.agent_core.events.changes import FileChange, Version
from jace.agent_core.features.undo.contents import Contents
from jace.agent_core.features.undo.reversal import Reversal, plan
from jace.agent_core.features.undo.store import RESTORING, Store
from jace.agent_core.features.undo.tree import Spellings
from jace.agent_core.settings.atomic import Draft, replacing
from jace.agent_core.text import some
from jace.agent_core.workspace import files

_MOST_NAMED = 20


def restore(store: Store, shelf: str, reversal: Reversal) -> None:
    """What is replaced is saved first, so that this can be taken back in turn."""
    if not reversal.changes:
        return
    with store.lock(), Contents(store) as contents:
        _roll_back(store)
        contents.added = reversal.merged
        for change in reversal.changes:
            if contents.current(change.exact_path) != change.before:
                raise JaceError(f"{change.path} changed after the preview, so nothing was changed. Try again.")
            for version in (change.before, change.after):
                if version and not stat.S_ISDIR(version.mode):
                    store.keep(shelf, contents.read(version))
        store.write_note(RESTORING, {"changes": reversal.changes})
        try:
            _put_all(contents, reversal.targets)
        except (JaceError, OSError) as error:
            try:
                _put_all(contents, {change.exact_path: change.before for change in reversal.changes})
            except (JaceError, OSError):
                raise JaceError(
                    f"Only some files were written: {error}. Fix that, and the next start puts them back."
                ) from error
            store.write_note(RESTORING, None)
            raise JaceError(f"A file could not be written, so nothing was changed: {error}") from error
        store.write_note(RESTORING, None)


def recover(store: Store) -> str:
    """Take back a `restore` that was cut short. Returns what to tell the user, if anything."""
    # One that is still running holds the lock, and removes its note before it lets go.
    with store.lock():
        return _roll_back(store)


def _roll_back(store: Store) -> str:
    if not (note := store.read_note(RESTORING)):
        return ""
    changes = msgspec.convert(note["changes"], list[FileChange])
    with Contents(store) as contents:
        # A file that makes way for a folder, or a folder for a file, is absent in between.
        halfway = [
            replace(change, after=None)
            if _changes_kind(change.before, change.after) and contents.current(change.exact_path) is None
            else change
            for change in changes
        ]
        reversal = plan(store, halfway)
        contents.added = reversal.merged
        _put_all(contents, reversal.targets)
    store.write_note(RESTORING, None)
    text = "An undo was cut short, so the files are back as they were before it."
    if reversal.conflicts:
        text += f" These have changed since, and were left alone: {some(sorted(reversal.conflicts), _MOST_NAMED)}."
    return text


def _changes_kind(one: Version | None, other: Version | None) -> bool:
    return one is not None and other is not None and stat.S_ISDIR(one.mode) != stat.S_ISDIR(other.mode)


def _put_all(contents: Contents, wanted: dict[str, Version | None]) -> None:
    root = contents.store.root
    contents.spellings = Spellings(root)
    found = {name: contents.current(name) for name in sorted(wanted)}
    found = {name: now for name, now in found.items() if now != wanted[name]}
    for name, now in found.items():
        if now and stat.S_ISDIR(now.mode):
            (root / name).chmod(stat.S_IMODE(now.mode) | stat.S_IRWXU)
    for name, now in reversed(list(found.items())):
        then = wanted[name]
        if now and (then is None or _changes_kind(now, then)):
            (root / name).rmdir() if stat.S_ISDIR(now.mode) else (root / name).unlink()
            found[name] = None
    for name, now in found.items():
        if then := wanted[name]:
            _put(root / name, now, then, contents)
    for name in reversed(found):
        if (then := wanted[name]) and stat.S_ISDIR(then.mode):
            (root / name).chmod(stat.S_IMODE(then.mode))


def _put(path: Path, now: Version | None, then: Version, contents: Contents) -> None:
    if Path(os.path.realpath(path.parent)) != path.parent:
        raise JaceError(f"{path.parent} has become a link")
    path.parent.mkdir(parents=True, exist_ok=True)
    if stat.S_ISDIR(then.mode):
        path.mkdir(exist_ok=True)
    elif now and stat.S_ISREG(now.mode) and stat.S_ISREG(then.mode) and not now.shared:
        # As an edit does it, so that the owner and attributes stay.
        try:
            if now.blob != then.blob:
                if not now.mode & stat.S_IWUSR:
                    path.chmod(stat.S_IMODE(now.mode) | stat.S_IWUSR)
                files.replace(path, contents.read(now), contents.read(then))
        finally:
            if path.lstat().st_mode != then.mode:
                path.chmod(stat.S_IMODE(then.mode))
    else:
        _create(path, then, contents.read(then))


def _create(path: Path, version: Version, data: bytes) -> None:
    if stat.S_ISLNK(version.mode):
        with replacing(path) as link:
            link.symlink_to(os.fsdecode(data))
        return
    with contextlib.closing(Draft(path)) as draft:
        draft.write(data).chmod(stat.S_IMODE(version.mode))
        draft.publish()
