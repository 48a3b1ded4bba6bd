"""Attributes each changed file to the call that changed it.

The file system does not tell who changed a file, so only what a call names is known to be its doing.
"""

from collections.abc import Collection, Iterator, Sequence

import msgspec
from msgspec import Struct, field

from jace.agent_core.events.changes import FileChange, FilesChanged
from jace.agent_core.events.checks import CALLER
from jace.agent_core.features.undo.contents import Contents
from jace.agent_core.features.undo.reversal import is_shown
from jace.agent_core.features.undo.snapshotter import Snapshotter
from jace.agent_core.features.undo.tree import Listing, in_history, within
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message, language
from jace.agent_core.workspace.checkouts import checkouts

_MOST_COUNTED = 500
_MOST_NAMED = 100


class WatchedCall(Struct, eq=False):
    """A call that may be changing files now."""

    call_id: str
    agent_id: str
    turn: int
    title: str
    paths: list[str] = field(default_factory=list)
    """The paths saved one by one: what an edit changes, or what a command names and a snapshot may lack."""
    at_risk: list[str] = field(default_factory=list)
    """What a command may remove or overwrite. It is saved in full, with what is ignored or large in it."""
    unnamed: list[str] = field(default_factory=list)
    """What snapshots leave out, and was saved because a program may change it without naming it."""
    unsaved: dict[str, str] = field(default_factory=dict)
    """By path, why something that a command writes must not be saved."""
    excluded: list[str] = field(default_factory=list)
    """Those of `unsaved` that it may remove or overwrite."""
    edit: bool = False
    """Whether it is an edit, which changes `paths` and nothing else."""
    before: Listing = field(default_factory=dict)
    """For an edit, its paths as they were."""
    written: set[str] = field(default_factory=set)
    """The files and folders that a command plainly writes."""
    above: set[str] = field(default_factory=set)
    """The folders that hold those, which it may make on the way."""
    plain: bool = False
    """Whether the command changes only those."""
    moves: bool = False
    """Whether a file that it makes may be the only copy of one that it removes."""
    leaves_branch: str = ""
    """The branch from which the command starts a new one."""
    background: bool = False
    crashed: bool = False

    @property
    def is_check(self) -> bool:
        return self.call_id.startswith(f"{CALLER}_")

    @property
    def names_no_change(self) -> bool:
        return not (self.plain or self.written or self.at_risk)

    def names(self, path: str) -> bool:
        return self.edit or path in self.above or within(path, self.written)


class Blame(Struct, frozen=True):
    watch: WatchedCall
    unclear: str = ""
    local_unclear: str = ""
    suspects: tuple[str, ...] = ()


def blame(path: str, gone: bool, watches: Sequence[WatchedCall]) -> Blame | None:
    """The call that changed a path, or `None` if none can have. `watches` are oldest first."""
    naming = [watch for watch in watches if watch.names(path)]
    in_front = [watch for watch in watches if not watch.background]
    able = [watch for watch in naming if not watch.background] or naming
    able = able or [watch for watch in watches if not watch.plain]
    if not (able or in_front):
        return None
    watch = (able or in_front)[-1]
    title = f"`{one_line(watch.title, 60)}`"
    if len(able) > 1:
        doubt = Message("{title} and other commands were running at once", title=title)
    elif watch.background:
        doubt = Message("{title} was running in the background", title=title)
    elif watch.crashed and not (naming and gone):
        doubt = Message("Jace was killed during {title}", title=title)
    else:
        doubt = Message("") if naming else Message("{title} was running, but does not name it", title=title)
    others = {other.agent_id for other in able} - {watch.agent_id}
    return Blame(watch, str(doubt), translated(doubt), tuple(sorted(others)))


def translated(text: Message) -> str:
    return "" if language() == "en" else text.local


def with_unsaved(event: FilesChanged, notes: Sequence[Message]) -> FilesChanged:
    local = tuple(filter(None, map(translated, notes)))
    return msgspec.structs.replace(event, unsaved=tuple(map(str, notes)), local_unsaved=local)


def records(
    paths: Sequence[str],
    old: Listing,
    new: Listing,
    watches: Sequence[WatchedCall],
    snapshotter: Snapshotter,
    unlisted: Collection[str],
) -> Iterator[FilesChanged]:
    """A record for each call that changed some of these paths. Only a revert shows those that are `unlisted`."""
    groups: dict[Blame, list[str]] = {}
    for path in paths:
        if found := blame(path, path not in new, watches):
            groups.setdefault(found, []).append(path)
    return filter(None, (_event(found, group, old, new, snapshotter, unlisted) for found, group in groups.items()))


def _event(
    found: Blame, paths: list[str], old: Listing, new: Listing, snapshotter: Snapshotter, unlisted: Collection[str]
) -> FilesChanged | None:
    watch = found.watch
    # Where a move took away what could not be saved, the files that it made are all that is left of that.
    only_copies = watch.moves and any(path not in new and old[path].skipped for path in paths)
    changes: list[FileChange] = []
    lost: list[Message] = []
    left: list[Message] = []
    with Contents(snapshotter.store) as contents:
        for path in paths:
            before, after = old.get(path), new.get(path)
            if before and before.skipped:
                lost.append(snapshotter.because(path, before.skipped))
            elif only_copies and not before:
                if (folder := path.rpartition("/")[0]) in old or folder not in new:
                    left.append(Message("{path} (new, left in place)", path=path))
            elif after and after.skipped and not after.blob:  # To undo takes only the id of the new version.
                note = snapshotter.because(
                    path if before else Message("{path} (new, left in place)", path=path), after.skipped
                )
                (left if not before and after.is_folder else lost).append(note)
            else:
                versions = (before.version if before else None, after.version if after else None)
                counted = len(changes) < _MOST_COUNTED and not in_history(path) and path not in unlisted
                changes.append(contents.change(path, *versions, counted=counted))
    if not (changes or lost):
        return None
    unsaved = lost + left
    if len(unsaved) > _MOST_NAMED:
        unsaved[_MOST_NAMED:] = [Message("{n:,} more", n=len(unsaved) - _MOST_NAMED)]
    event = FilesChanged(
        agent_id=watch.agent_id,
        call_id=watch.call_id,
        of_turn=watch.turn,
        files=tuple(change for change in changes if is_shown(change) and change.exact_path not in unlisted),
        folders=tuple(change for change in changes if not is_shown(change) or change.exact_path in unlisted),
        unclear=found.unclear,
        local_unclear=found.local_unclear,
        suspects=found.suspects,
        checkouts=checkouts(snapshotter.store.root, [change.exact_path for change in changes]),
    )
    return with_unsaved(event, unsaved)
