"""Notes an edit of several files while it is written, so that the next start can take it back after a kill."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from jace.agent_core.errors import ToolError
from jace.agent_core.settings.atomic import make_private_folder, private_opener
from jace.agent_core.settings.config import Config
from jace.agent_core.text import local_some
from jace.agent_core.text.language import marked, tr
from jace.agent_core.workspace import files

_NOTES = "*.edit-1"
"""The number is the format's version."""
_MOST_NAMED = 20


class _Note(Struct):
    changes: list[tuple[bytes, bytes | None, str]]
    """Each file's name, its old bytes, and the digest of its new ones."""
    new_folders: list[bytes]


def write_together(changes: Sequence[files.Change], config: Config) -> None:
    """`files.replace_together`, with a note that is locked for as long as this process works on it."""
    with contextlib.ExitStack() as stack:
        if len(changes) > 1:
            # A full or read-only home folder must not stop a write elsewhere.
            with contextlib.suppress(OSError):
                _write_note(changes, config, stack)
        files.replace_together(changes)


def notes(config: Config) -> list[Path]:
    """The notes of the edits in this project that are being written, or were cut short."""
    return list(_folder(config).glob(_NOTES))


def recover(path: Path, config: Config) -> str:
    """Take back the edit of a note, unless it still runs or was finished. Returns what to tell the user."""
    with contextlib.ExitStack() as stack:
        if not files.try_lock_file(path, stack):
            return ""
        try:
            note = msgspec.msgpack.decode(path.read_bytes(), type=_Note)
        except (FileNotFoundError, msgspec.DecodeError):  # It has ended, or was killed before it wrote any file.
            note = _Note([], [])
        text = _take_back(note, config.root.resolve())
        path.unlink(missing_ok=True)
        return text


def _folder(config: Config) -> Path:
    return config.folder("state") / "edits" / config.project_key


def _write_note(changes: Sequence[files.Change], config: Config, stack: contextlib.ExitStack) -> None:
    root = config.root.resolve()
    note = _Note(
        [(os.fsencode(files.name_in(root, path)), before, files.digest(after)) for path, before, after in changes],
        [os.fsencode(files.name_in(root, folder)) for folder in files.new_folders(changes)],
    )
    make_private_folder(folder := _folder(config))
    path = folder / _NOTES.replace("*", os.urandom(8).hex())
    files.try_lock_file(path, stack)
    with open(path, "xb", opener=private_opener) as file:
        stack.callback(path.unlink, missing_ok=True)
        file.write(msgspec.msgpack.encode(note))


def _take_back(note: _Note, root: Path) -> str:
    edited: dict[str, files.Change] = {}
    changed_since, unfinished = [], False
    for stored, before, after in note.changes:
        path = root / (name := os.fsdecode(stored))
        try:
            now = files.load(path, name, 2**31)
        except (OSError, ToolError):
            changed_since.append(name)
            continue
        if now == before:
            unfinished = True
        elif now is not None and files.digest(now) == after and path.resolve() == path:
            edited[name] = path, before, now
        else:
            changed_since.append(name)
    killed = tr("Jace was killed during an edit of {n} files.", n=len(note.changes))
    if not unfinished:
        # Those may have been written or not, so the others stay too.
        unknown = local_some(changed_since, _MOST_NAMED) if changed_since else ""
        return (
            tr(
                "{killed} Nothing was put back. Changed since, and may lack the edit: {unknown}.",
                killed=killed,
                unknown=unknown,
            )
            if unknown
            else ""
        )
    stuck = [name for name, change in edited.items() if not files.take_back(*change)]
    for folder in note.new_folders:
        with contextlib.suppress(OSError):
            (root / os.fsdecode(folder)).rmdir()
    outcomes = {
        marked("Put back as before it: {names}."): [name for name in edited if name not in stuck],
        marked("Could not be put back, and so still edited: {names}."): stuck,
        marked("Changed since, and so left alone: {names}."): changed_since,
    }
    told = [tr(what, names=local_some(names, _MOST_NAMED)) for what, names in outcomes.items() if names]
    return " ".join([killed, *(told or [tr("None was changed.")])])
