"""The audit's files: one of JSON lines for each day, shared by every Jace that is running."""

import os
from collections import deque
from pathlib import Path
from typing import Any, Literal

import msgspec

from jace.agent_core.data import Data, encode
from jace.agent_core.settings.atomic import make_private_folder
from jace.agent_core.settings.state_file import newer_version

VERSION = 1


class Record(Data, frozen=True, kw_only=True):
    version: int
    time: str
    """ISO 8601, in local time with its offset."""
    tool: str
    arguments: dict[str, Any]
    outcome: Literal["allow", "deny", "error"]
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
    with open(path, "a+b", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        # A crash may have left half a line, which must not swallow this one.
        file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
        start = b"" if file.read(1) in (b"", b"\n") else b"\n"
        # One write in append mode, so that the lines of two processes never mix.
        file.write(start + encode(record) + b"\n")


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
