"""Works out what taking changes back would do to the files as they are now, and then writes them: all or none."""

import contextlib
import os
import stat
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from jace.agent_core.errors import JaceError
from jace.agent_core.events.changes import FileChange, Version
from jace.agent_core.events.display import Display
from jace.agent_core.features.undo.contents import Contents
from jace.agent_core.features.undo.store import RESTORING, Store
from jace.agent_core.features.undo.tree import in_history, parents
from jace.agent_core.settings.atomic import Draft, remove_file, replacing
from jace.agent_core.text import local_some
from jace.agent_core.text.language import Message, tr
from jace.agent_core.workspace import files
from jace.agent_core.workspace.diffs import changes, split_lines
from jace.agent_core.workspace.files import Spellings

Step = tuple[Version | None, Version | None]
"""A change from one version to another."""

_MOST_SHOWN = 40
_MOST_COUNTED = 500
_MOST_NAMED = 20


class Conflict(JaceError):
    """Raised with the reason why one file cannot be taken back."""


class Reversal(Struct):
    changes: list[FileChange] = field(default_factory=list)
    """The changes from what is there now to what would be."""
    conflicts: dict[str, Message] = field(default_factory=dict)
    """By path, why it is not among `changes`."""
    merged: dict[str, bytes] = field(default_factory=dict)
    """By id, the versions that exist nowhere yet."""
    displays: tuple[Display, ...] = ()
    """The diffs of the first files."""

    @property
    def files(self) -> list[FileChange]:
        return [change for change in self.changes if is_shown(change)]

    @property
    def targets(self) -> dict[str, Version | None]:
        return {change.exact_path: change.after for change in self.changes}


def is_shown(change: FileChange) -> bool:
    """Whether lists name it. Folders and the files inside a `.git` are left out."""
    return not (change.is_folder or in_history(change.exact_path))


def histories(changes: Iterable[FileChange]) -> dict[str, list[Step]]:
    """Each path's steps, oldest first. Changes with no one else's between them become one step."""
    found: dict[str, list[Step]] = {}
    for change in changes:
        steps = found.setdefault(change.exact_path, [])
        before = steps.pop()[0] if steps and steps[-1][1] == change.before else change.before
        steps.append((before, change.after))
    return found


def taken_back(now: Version | None, steps: Sequence[Step], contents: Contents) -> Version | None:
    """`now` without these steps, and with all else that happened to it. Raises `JaceError` where that cannot be."""
    for before, after in reversed(steps):
        if _same(before, after) or _same(now, before):
            continue
        if _same(now, after):
            now = before
        elif now is None:
            raise Conflict("it was deleted since")
        elif after is None:
            if not (before and _is_folder(before) and _is_folder(now)):
                raise Conflict("it was created again since")
        elif _kind(now) != _kind(after) or (now.blob != after.blob and _kind(before) != _kind(now)):
            raise Conflict("it was changed since")
        elif before is None or _kind(before) != _kind(now):
            now = before
        else:
            flipped = before.mode ^ after.mode
            now = replace(
                now, mode=now.mode & ~flipped | before.mode & flipped, blob=_blob(now, before, after, contents)
            )
    return now


def plan(store: Store, changes: Iterable[FileChange], known: dict[str, bytes] | None = None) -> Reversal:
    """Work out how to take back `changes`, given oldest first. `known` has the versions that the store lacks, by id."""
    store.check()
    reversal = Reversal()
    moves: dict[str, Step] = {}
    with Contents(store) as contents:
        contents.added |= known or {}
        for path, steps in histories(changes).items():
            try:
                now = contents.current(path)
                if not _same(now, then := taken_back(now, steps, contents)):
                    contents.read(then)
                    moves[path] = now, then
            except (JaceError, OSError) as error:
                reversal.conflicts[path] = Message.of(error)
        _keep_histories_whole(moves, reversal.conflicts)
        _check_spellings(contents, moves, reversal.conflicts)
        _keep_occupied_folders(store, moves, reversal.conflicts)
        _check_parents(contents, moves, reversal.conflicts)
        for index, path in enumerate(sorted(moves)):
            reversal.changes.append(contents.change(path, *moves[path], counted=index < _MOST_COUNTED))
        reversal.displays = tuple(map(contents.display, reversal.files[:_MOST_SHOWN]))
        reversal.merged = contents.added
    return reversal


def beyond(store: Store, first: Reversal, whole: Reversal) -> Reversal:
    """What `whole` would change that `first` would not, to be shown."""
    rest, done = Reversal(), first.targets
    with Contents(store) as contents:
        contents.added = first.merged | whole.merged
        for change in whole.changes:
            path = change.exact_path
            contents.current(path)
            if not _same(before := done.get(path, change.before), change.after):
                rest.changes.append(contents.change(path, before, change.after, counted=False))
        rest.displays = tuple(map(contents.display, rest.files[:_MOST_SHOWN]))
    return rest


def _blob(now: Version, before: Version, after: Version, contents: Contents) -> str:
    if now.blob == after.blob:
        return before.blob
    if before.blob in (after.blob, now.blob):
        return now.blob
    merged = merge(*map(contents.read, (after, now, before))) if stat.S_ISREG(now.mode) and now.blob else None
    if merged is None:
        raise Conflict("the same lines were changed since")
    return contents.add(merged)


def _keep_histories_whole(moves: dict[str, Step], conflicts: dict[str, Message]) -> None:
    """Have a `.git` put back whole or not at all."""

    def top(path: str) -> str:
        return [name for name in (path, *parents(path)) if in_history(name)][-1]

    changed = {top(path) for path in conflicts if in_history(path)}
    for path in [path for path in (*moves, *conflicts) if in_history(path) and top(path) in changed]:
        moves.pop(path, None)
        conflicts.pop(path, None)
    conflicts |= dict.fromkeys(changed, Message("the repository has changed since"))


def _check_spellings(contents: Contents, moves: dict[str, Step], conflicts: dict[str, Message]) -> None:
    """Mark conflicts of case: where it is ignored, bringing back `a.txt` would overwrite an `A.txt` that stays."""
    for path in [path for path, (now, _) in moves.items() if now is None]:
        other = contents.spellings.of(path)
        if other != path and os.path.lexists(contents.store.root / other) and moves.get(other, (None, True))[1]:
            conflicts[path] = Message("{other} has taken its place", other=other)
            del moves[path]


def _keep_occupied_folders(store: Store, moves: dict[str, Step], conflicts: dict[str, Message]) -> None:
    """Keep each folder unless all that is in it goes too."""
    for path in sorted(moves, reverse=True):
        now, then = moves[path]
        if _is_folder(now) and not _is_folder(then):
            inside = [f"{path}/{child.name}" for child in (store.root / path).iterdir()]
            if not all(child in moves and moves[child][1] is None for child in inside):
                del moves[path]
                if then:
                    conflicts[path] = Message("it is a folder that holds other files now")


def _check_parents(contents: Contents, moves: dict[str, Step], conflicts: dict[str, Message]) -> None:
    """Mark as a conflict each write through a link, which may lead anywhere."""
    for path in sorted(moves):
        for parent in parents(path) if moves[path][1] else ():
            version = moves[parent][1] if parent in moves else contents.current(parent)
            if version and not _is_folder(version):
                conflicts[path] = Message("{parent} is no longer a folder", parent=parent)
                del moves[path]
                break


def _kind(version: Version | None) -> int:
    return stat.S_IFMT(version.mode) if version else 0


def _is_folder(version: Version | None) -> bool:
    return _kind(version) == stat.S_IFDIR


def _same(one: Version | None, other: Version | None) -> bool:
    return (one and (one.mode, one.blob)) == (other and (other.mode, other.blob))


def lines_of(data: bytes) -> list[str]:
    """The lines, with one character for each byte, so that no encoding is harmed."""
    return split_lines(data.decode("latin-1"))


def bytes_of(lines: list[str]) -> bytes:
    return "".join(lines).encode("latin-1")


def merge(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Both sides' changes to `base`, or `None` where they touch the same lines or the file is binary."""
    if any(b"\0" in data for data in (base, ours, theirs)):
        return None
    old = lines_of(base)
    edits = sorted(
        {(a, b, tuple(new[c:d])) for new in (lines_of(ours), lines_of(theirs)) for a, b, c, d in changes(old, new)}
    )
    if any(later[0] < earlier[1] or later[:2] == earlier[:2] for earlier, later in pairwise(edits)):
        return None
    merged: list[str] = []
    done = 0
    for start, end, lines in edits:
        merged += [*old[done:start], *lines]
        done = end
    merged += old[done:]
    return bytes_of(merged) if all(line.endswith("\n") for line in merged[:-1]) else None


def restore(store: Store, turn_name: str, reversal: Reversal) -> None:
    """Write a reversal's files: all or none, even on a kill. What is replaced is saved first, for a redo."""
    if not reversal.changes:
        return
    with store.lock(), Contents(store) as contents:
        _roll_back(store)
        contents.added = reversal.merged
        for change in reversal.changes:
            if contents.current(change.exact_path) != change.before:
                raise JaceError(
                    "{path} changed after the preview, so nothing was changed. Try again.", path=change.path
                )
            for version in (change.before, change.after):
                if version and not stat.S_ISDIR(version.mode):
                    store.keep(turn_name, contents.read(version))
        store.write_note(RESTORING, {"changes": reversal.changes})
        try:
            _put_all(contents, reversal.targets)
        except (JaceError, OSError) as error:
            try:
                _put_all(contents, {change.exact_path: change.before for change in reversal.changes})
            except (JaceError, OSError):
                raise JaceError(
                    "Only some files were written: {error}. Fix that, and the next start puts them back.", error=error
                ) from error
            store.write_note(RESTORING, None)
            raise JaceError("A file could not be written, so nothing was changed: {error}", error=error) from error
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
    text = tr("An undo was cut short, so the files are back as they were before it.")
    if reversal.conflicts:
        text += tr(
            " These have changed since, and were left alone: {conflicts}.",
            conflicts=local_some(sorted(reversal.conflicts), _MOST_NAMED),
        )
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
            (root / name).rmdir() if stat.S_ISDIR(now.mode) else remove_file(root / name)
            found[name] = None
    for name, now in found.items():
        if then := wanted[name]:
            _put(root / name, now, then, contents)
    for name in reversed(found):
        if (then := wanted[name]) and stat.S_ISDIR(then.mode):
            (root / name).chmod(stat.S_IMODE(then.mode))


def _put(path: Path, now: Version | None, then: Version, contents: Contents) -> None:
    if Path(os.path.realpath(path.parent)) != path.parent:
        raise JaceError("{parent} has become a link", parent=path.parent)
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
