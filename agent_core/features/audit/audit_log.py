"""The audit's files: one of JSON lines for each day, shared by every Jace that is running."""

import contextlib
import os
import secrets
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec

from jace.agent_core.errors import JaceError
from jace.agent_core.events.data import Data, encode
from jace.agent_core.settings.atomic import make_private_folder, private_opener
from jace.agent_core.settings.state_file import newer_version

VERSION = 1
Outcome = Literal["allow", "deny", "error"]


class Record(Data, frozen=True, kw_only=True):
    version: int
    time: str
    """When the call was made, as ISO 8601 in local time with its offset."""
    tool: str
    arguments: dict[str, Any]
    outcome: Outcome
    reason: str
    approver: str
    duration_ms: int
    risk: str
    project: str
    session: str
    agent: str


class _Versioned(Data, frozen=True, kw_only=True):
    version: int


def append(folder: Path, record: Record) -> None:
    make_private_folder(folder)
    path = folder / f"{record.time[:10]}.jsonl"
    with open(path, "a+b", buffering=0, opener=private_opener) as file:
        # A crash may have left half a line, which must not swallow this one.
        file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
        start = b"" if file.read(1) in (b"", b"\n") else b"\n"
        # One write in append mode, so that the lines of two processes never mix.
        file.write(start + encode(record) + b"\n")


@contextlib.contextmanager
def in_case_of_kill(notes: Path, record: Record) -> Iterator[None]:
    """Keep a locked record while a call runs. If the process dies, the lock goes and `append_orphans` finds it."""
    from filelock import FileLock

    make_private_folder(notes)
    note = notes / f"{secrets.token_hex(8)}.json"
    try:
        with FileLock(note.with_suffix(".lock")):
            try:
                note.write_bytes(encode(record))
                yield
            finally:
                note.unlink(missing_ok=True)
    finally:
        note.with_suffix(".lock").unlink(missing_ok=True)


def append_orphans(folder: Path, notes: Path) -> None:
    for note in notes.glob("*.json"):
        from filelock import FileLock, Timeout

        lock = note.with_suffix(".lock")
        # A note that a newer Jace wrote is left for that one.
        with contextlib.suppress(Timeout, JaceError):
            with FileLock(lock, blocking=False):
                with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
                    append(folder, _read(note.read_bytes(), note))
                note.unlink(missing_ok=True)
            lock.unlink(missing_ok=True)


def latest(folder: Path, wanted: int) -> tuple[list[Record], int]:
    """The newest records, oldest first, and how many damaged lines were passed over."""
    records: list[Record] = []
    damaged = 0
    for path in sorted(folder.glob("????-??-??.jsonl"), reverse=True):
        if len(records) == wanted:
            break
        day: deque[Record] = deque(maxlen=wanted - len(records))
        with path.open("rb") as file:
            for line in filter(bytes.strip, file):
                try:
                    day.append(_read(line, path))
                except (msgspec.DecodeError, UnicodeDecodeError):
                    damaged += 1
        records[:0] = day
    return records, damaged


def _read(line: bytes, path: Path) -> Record:
    if (version := msgspec.json.decode(line, type=_Versioned).version) > VERSION:
        raise newer_version(path, version, VERSION)
    return msgspec.json.decode(line, type=Record)
