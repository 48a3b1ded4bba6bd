"""Works out what taking changes back would do to the files as they are now. It changes nothing."""

import os
import stat
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from jace.agent_core.errors import JaceError
from jace.agent_core.events.changes import FileChange, Version
from jace.agent_core.events.display import Display
from jace.agent_core.features.undo.contents import Contents
from jace.agent_core.features.undo.merge import merge
from jace.agent_core.features.undo.store import Store
from jace.agent_core.features.undo.tree import in_history, parents

Step = tuple[Version | None, Version | None]
"""From one version to another."""

_MOST_SHOWN = 40
_MOST_COUNTED = 500


class Conflict(JaceError):
    """Why one file cannot be taken back."""


@dataclass
class Reversal:
    changes: list[FileChange] = field(default_factory=list)
    """From what is there now to what would be."""
    conflicts: dict[str, str] = field(default_factory=dict)
    """By path, why it is not among `changes`."""
    merged: dict[str, bytes] = field(default_factory=dict)
    """By id, the versions that exist nowhere yet."""
    displays: tuple[Display, ...] = ()
    """Of the first files."""

    @property
    def files(self) -> list[FileChange]:
        return [change for change in self.changes if is_shown(change)]

    @property
    def targets(self) -> dict[str, Version | None]:
        return {change.exact_path: change.after for change in self.changes}


def is_shown(change: FileChange) -> bool:
    """Whether lists name it. Folders and the files inside a `.git` go without saying."""
    return not (change.is_folder or in_history(change.exact_path))


def histories(changes: Iterable[FileChange]) -> dict[str, list[Step]]:
    """By path, oldest first. Changes with no one else's between them become one step."""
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
    """`changes` are oldest first. `known` holds, by id, any of their versions that the store lacks."""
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
                reversal.conflicts[path] = str(error)
        _spare_histories(moves, reversal.conflicts)
        _check_spellings(contents, moves, reversal.conflicts)
        _spare_folders(store, moves, reversal.conflicts)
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


def _spare_histories(moves: dict[str, Step], conflicts: dict[str, str]) -> None:
    """A `.git` is put back whole or not at all."""

    def top(path: str) -> str:
        return [name for name in (path, *parents(path)) if in_history(name)][-1]

    spoiled = {top(path) for path in conflicts if in_history(path)}
    for path in [path for path in (*moves, *conflicts) if in_history(path) and top(path) in spoiled]:
        moves.pop(path, None)
        conflicts.pop(path, None)
    conflicts |= dict.fromkeys(spoiled, "the repository has changed since")


def _check_spellings(contents: Contents, moves: dict[str, Step], conflicts: dict[str, str]) -> None:
    """Where case is ignored, to bring back `a.txt` would overwrite an `A.txt` that stays."""
    for path in [path for path, (now, _) in moves.items() if now is None]:
        other = contents.spellings.of(path)
        if other != path and os.path.lexists(contents.store.root / other) and moves.get(other, (None, True))[1]:
            conflicts[path] = f"{other} has taken its place"
            del moves[path]


def _spare_folders(store: Store, moves: dict[str, Step], conflicts: dict[str, str]) -> None:
    """A folder goes only with all that is in it."""
    for path in sorted(moves, reverse=True):
        now, then = moves[path]
        if _is_folder(now) and not _is_folder(then):
            inside = [f"{path}/{child.name}" for child in (store.root / path).iterdir()]
            if not all(child in moves and moves[child][1] is None for child in inside):
                del moves[path]
                if then:
                    conflicts[path] = "it is a folder that holds other files now"


def _check_parents(contents: Contents, moves: dict[str, Step], conflicts: dict[str, str]) -> None:
    """Nothing is written through a link, which may lead anywhere."""
    for path in sorted(moves):
        for parent in parents(path) if moves[path][1] else ():
            version = moves[parent][1] if parent in moves else contents.current(parent)
            if version and not _is_folder(version):
                conflicts[path] = f"{parent} is no longer a folder"
                del moves[path]
                break


def _kind(version: Version | None) -> int:
    return stat.S_IFMT(version.mode) if version else 0


def _is_folder(version: Version | None) -> bool:
    return _kind(version) == stat.S_IFDIR


def _same(one: Version | None, other: Version | None) -> bool:
    return (one and (one.mode, one.blob)) == (other and (other.mode, other.blob))
