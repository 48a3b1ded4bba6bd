"""Keeps each file's facts between runs. It only saves time: whatever goes wrong with it, the files are read again."""

import contextlib
import sqlite3
import zlib
from collections.abc import Container, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from jace.agent_core.features.code_index.graph.facts import Facts
from jace.agent_core.settings.atomic import make_private_folder

VERSION = 2
"""Raise it when a reader finds anything new. Each version has its own file, so it leaves the others alone."""
_WAIT_SECONDS = 5
_PASSING = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_FULL")


class Cache:
    def __init__(self, folder: Path) -> None:
        self._file = folder / f"facts-{VERSION}.sqlite"

    def load(self, stamps: Mapping[str, int]) -> dict[str, Facts]:
        """The facts of the files that still have these stamps."""
        found, decoder = {}, msgspec.msgpack.Decoder(tuple[str, int, Facts])
        for (packed,) in self._run("SELECT packed FROM facts"):
            with contextlib.suppress(zlib.error, msgspec.DecodeError, TypeError):
                path, stamp, facts = decoder.decode(zlib.decompress(packed))
                if stamps.get(path) == stamp:
                    found[path] = facts
        return found

    def save(self, read: Iterable[tuple[str, int, Facts]]) -> None:
        rows = [(each[0], zlib.compress(msgspec.msgpack.encode(each), 1)) for each in read]
        self._run("REPLACE INTO facts VALUES (?, ?)", rows)

    def keep_only(self, paths: Container[str]) -> None:
        gone = [row for row in self._run("SELECT path FROM facts") if row[0] not in paths]
        self._run("DELETE FROM facts WHERE path = ?", gone)

    def _run(self, statement: str, rows: Sequence[Sequence[object]] | None = None) -> list[Any]:
        """A damaged file is removed. One that is busy, or on a full disk, is done without."""
        try:
            make_private_folder(self._file.parent)
            with contextlib.closing(sqlite3.connect(self._file, timeout=_WAIT_SECONDS)) as database, database:
                database.execute("PRAGMA synchronous = OFF")
                database.execute("CREATE TABLE IF NOT EXISTS facts (path TEXT PRIMARY KEY, packed BLOB)")
                return (
                    database.execute(statement) if rows is None else database.executemany(statement, rows)
                ).fetchall()
        except (sqlite3.Error, OSError, UnicodeError) as error:
            if not getattr(error, "sqlite_errorname", "").startswith(_PASSING):
                with contextlib.suppress(OSError):
                    self._file.unlink()
            return []
