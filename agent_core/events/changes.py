"""Changes to files, by tool call and agent, and the fold that gives a session's changed files."""

import os
import stat
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

from jace.agent_core.events import Event, SessionStarted
from jace.agent_core.events.data import Data

Cause = Literal["call", "undo", "redo", "restore", "review"]


def blob_id(data: bytes) -> str:
    """The id that git gives to a file with these bytes."""
    import hashlib  # It loads OpenSSL, which a screen does without.

    return hashlib.sha1(b"blob %d\0" % len(data) + data, usedforsecurity=False).hexdigest()


class Version(Data, frozen=True, kw_only=True):
    """A file, link or folder as it once was."""

    mode: int
    """All of `st_mode`: the kind and the permissions."""
    blob: str = ""
    """The git id of its bytes, or of a link's target, in the snapshot store."""
    shared: bool = False
    """Whether it had other hard links."""


class FileChange(Data, frozen=True, kw_only=True):
    path: str
    """Relative to the project, or absolute outside it."""
    added: int = 0
    removed: int = 0
    before: Version | None = None
    """The earlier version, or `None` where there was nothing."""
    after: Version | None = None
    raw_path: bytes = b""
    """The path's bytes, where the name is not UTF-8 and `path` only resembles it."""

    @property
    def exact_path(self) -> str:
        return os.fsdecode(self.raw_path) if self.raw_path else self.path

    @property
    def is_folder(self) -> bool:
        return all(stat.S_ISDIR(version.mode) for version in (self.before, self.after) if version)


class Checkout(Data, frozen=True, kw_only=True):
    """Where a repository stood."""

    folder: str
    """Its top, relative to the project."""
    branch: str = ""
    """Its branch, or empty with a detached HEAD."""
    commit: str = ""


class FilesChanged(Event, frozen=True, kw_only=True):
    """What one call, or one revert, did to the files. A call may have several."""

    call_id: str = ""
    """The id of the call, or empty for a revert that the user made."""
    files: tuple[FileChange, ...] = ()
    folders: tuple[FileChange, ...] = ()
    """The changes that no list shows: to folders, inside a `.git`, and what a program wrote in ignored files."""
    unsaved: tuple[str, ...] = ()
    """What also changed and cannot be restored, each with the reason."""
    of_turn: int = 0
    """The turn that made it. A background job's change is noticed in a later one."""
    unclear: str = ""
    """Why someone else, such as the user, may be the author."""
    local_unsaved: tuple[str, ...] = ()
    local_unclear: str = ""
    """`unsaved` and `unclear` in the user's language, where that is not English."""
    suspects: tuple[str, ...] = ()
    """With `unclear`, the other agents whose commands were running."""
    cause: Cause = "call"
    reverts: tuple[int, ...] = ()
    """The sequence numbers of the events that this one takes back."""
    kept: tuple[FileChange, ...] = ()
    """Of those events' changes, the ones left in place because their author is not known."""
    checkouts: tuple[Checkout, ...] = ()
    """Where the repositories that hold the files stood."""
    left_branch: str = ""
    """The branch from which a command has carried the work to a new one, which `checkouts` names. It is set alone."""
    token: str = ""
    """Tells after a crash whether this event has reached the log."""


def in_force(records: Sequence[FilesChanged]) -> list[FilesChanged]:
    """The changes that are not taken back, oldest first. Taking back a revert brings back what it reverted."""
    reverted: set[int] = set()
    found = []
    for record in reversed(records):
        if record.seq not in reverted:
            reverted.update(record.reverts)
            found.append(record)
    return found[::-1]


class ChangedFile(Struct, frozen=True):
    path: str
    added: int
    removed: int
    state: Literal["created", "changed", "deleted"]
    unclear: bool
    """Whether none of its changes is known to be an agent's."""


class ChangedFiles:
    """The files that a session has changed and not taken back, folded from its events."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self._records: list[FilesChanged] = []
        for event in events:
            self.apply(event)

    def apply(self, event: Event) -> bool:
        """Apply an event, and return whether `files` may be different now."""
        if isinstance(event, SessionStarted):
            self._records.clear()
        elif isinstance(event, FilesChanged):
            self._records.append(event)
        return isinstance(event, SessionStarted | FilesChanged)

    @property
    def files(self) -> list[ChangedFile]:
        """The changed files in name order. Line counts are sums over the calls."""
        steps = self.steps()
        return [file for path in sorted(steps) if (file := _net(path, steps[path]))]

    def steps(self) -> dict[str, list[tuple[FilesChanged, FileChange]]]:
        """By path, the changes that are in force, oldest first."""
        steps: dict[str, list[tuple[FilesChanged, FileChange]]] = {}
        for record in in_force(self._records):
            for change in () if record.reverts else record.files:
                steps.setdefault(change.exact_path, []).append((record, change))
        return steps


def _net(path: str, steps: list[tuple[FilesChanged, FileChange]]) -> ChangedFile | None:
    before, after = steps[0][1].before, steps[-1][1].after
    if before == after:
        return None
    added = sum(-change.removed if record.cause == "review" else change.added for record, change in steps)
    removed = sum(-change.added if record.cause == "review" else change.removed for record, change in steps)
    if steps[-1][0].cause == "review" and added <= 0 and removed <= 0:
        return None
    unclear = all(record.unclear for record, _ in steps if record.cause == "call")
    state: Literal["created", "changed", "deleted"] = "deleted" if not after else "changed" if before else "created"
    return ChangedFile(path, max(0, added), max(0, removed), state, unclear)
