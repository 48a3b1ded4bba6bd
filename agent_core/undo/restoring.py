"""Carries out a reversal: all of it, or none."""

import contextlib
import os
import stat
from pathlib import Path

from jace.agent_core.errors import JaceError
from jace.agent_core.events.changes import Version
from jace.agent_core.settings.atomic import Draft, replacing
from jace.agent_core.undo.contents import Contents
from jace.agent_core.undo.reversal import Reversal
from jace.agent_core.undo.store import Store
from jace.agent_core.workspace import files


def restore(store: Store, shelf: str, reversal: Reversal) -> None:
    """What is replaced is saved first, so that this can be taken back in turn."""
    with Contents(store) as contents:
        contents.added = reversal.merged
        for change in reversal.changes:
            if contents.current(change.exact_path) != change.before:
                raise JaceError(f"{change.path} changed after the preview, so nothing was changed. Try again.")
            for version in () if change.is_folder else (change.before, change.after):
                if version:
                    store.keep(shelf, contents.read(version))
        try:
            _put_all(contents, {change.exact_path: change.after for change in reversal.changes})
        except (JaceError, OSError) as error:
            try:
                _put_all(contents, {change.exact_path: change.before for change in reversal.changes})
            except (JaceError, OSError):
                raise JaceError(f"Only some files were restored: {error}. Mend that, then run this again.") from error
            raise JaceError(f"A file could not be restored, so nothing was changed: {error}") from error


def _put_all(contents: Contents, wanted: dict[str, Version | None]) -> None:
    root = contents.store.root
    found = {name: contents.current(name) for name in sorted(wanted)}
    found = {name: now for name, now in found.items() if now != wanted[name]}
    for name, now in found.items():
        if now and stat.S_ISDIR(now.mode):
            (root / name).chmod(stat.S_IMODE(now.mode) | stat.S_IRWXU)
    for name, now in reversed(list(found.items())):
        then = wanted[name]
        if now and (then is None or stat.S_ISDIR(now.mode) != stat.S_ISDIR(then.mode)):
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
    elif now and stat.S_ISREG(now.mode) and stat.S_ISREG(then.mode) and (then.shared or not now.shared):
        # As an edit does it, so that the owner, attributes and hard links stay.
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
