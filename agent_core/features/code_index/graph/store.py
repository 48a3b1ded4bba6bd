"""Reads the facts of a project's files, in several processes if they are many, and keeps them on disk."""

import asyncio
import contextlib
import os
import sqlite3
import zlib
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from jace.agent_core.features.code_index.graph.facts import Facts
from jace.agent_core.features.code_index.graph.languages.table import read_facts
from jace.agent_core.features.code_index.sources import Project, Skipped, Sources
from jace.agent_core.features.code_index.worker import Report, Worker
from jace.agent_core.settings.atomic import make_private_folder

VERSION = 3
"""The cache's version. Raise it when a reader finds anything new. Each has its own file, so others are untouched."""
_BATCH = 200
"""How many files are saved together, so that a cancelled build is not lost."""
_MOST_PROCESSES, _BATCHES_FOR_A_PROCESS = 4, 4
_WAIT_SECONDS = 5
_PASSING = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_FULL")
_DECODER = msgspec.msgpack.Decoder(tuple[str, int, Facts])

Batch = list[tuple[str, int]]
"""Paths, each with its stamp."""
Rows = list[tuple[str, bytes]]
"""Paths, each with its stamp and facts as they are stored."""


class FactStore:
    def __init__(self, project: Project) -> None:
        self._project = project
        self.sources = Sources(project)
        self.folder = project.folder / "graph"
        self._file = self.folder / f"facts-{VERSION}.sqlite"

    def load(self, stamps: Mapping[str, int]) -> dict[str, Facts]:
        """The facts of the files that still have these stamps."""
        found = {}
        for (packed,) in self._run("SELECT packed FROM facts"):
            with contextlib.suppress(zlib.error, msgspec.DecodeError, TypeError):
                path, stamp, facts = _DECODER.decode(zlib.decompress(packed))
                if stamps.get(path) == stamp:
                    found[path] = facts
        return found

    def read(self, stamps: Mapping[str, int], report: Report, hurry: bool) -> dict[str, Facts]:
        """Read these files and save their facts. Only in a hurry does it take more than one processor."""
        wanted = list(stamps.items())
        batches = [wanted[start : start + _BATCH] for start in range(0, len(wanted), _BATCH)]
        found: dict[str, Facts] = {}

        def save(rows: Rows) -> None:
            self._run("REPLACE INTO facts VALUES (?, ?)", rows)
            if len(found) < len(wanted):
                report((len(found), len(wanted)))

        def take(rows: Rows) -> None:
            found.update((path, _DECODER.decode(zlib.decompress(packed))[2]) for path, packed in rows)
            save(rows)

        if batches[1:]:
            report((0, len(wanted)))
        processes = min(os.cpu_count() or 1, _MOST_PROCESSES, len(batches) // _BATCHES_FOR_A_PROCESS)
        if hurry and processes > 1:
            asyncio.run(self._side_by_side(iter(batches), processes, take))
            return found
        for batch in batches:
            found.update((path, self._facts(path)) for path, _ in batch)
            save([_row(path, stamp, found[path]) for path, stamp in batch])
        return found

    def rows(self, _: Report, batch: Batch) -> Rows:
        """What each of the other processes is asked for."""
        return [_row(path, stamp, self._facts(path)) for path, stamp in batch]

    def keep_only(self, paths: Container[str]) -> None:
        gone = [row for row in self._run("SELECT path FROM facts") if row[0] not in paths]
        self._run("DELETE FROM facts WHERE path = ?", gone)

    async def _side_by_side(self, batches: Iterator[Batch], processes: int, take: Callable[[Rows], None]) -> None:
        async def work() -> None:
            worker = Worker(f"{__name__}:FactStore", self._project, os.environ)
            try:
                for batch in batches:
                    take(await worker.call("rows", batch))
            finally:
                await worker.close()

        await asyncio.gather(*(work() for _ in range(processes)))

    def _facts(self, path: str) -> Facts:
        try:
            source = self.sources.read(path)
        except Skipped:
            return Facts()
        return msgspec.structs.replace(read_facts(path, source.text), digest=source.digest)

    def _run(self, statement: str, rows: Sequence[Sequence[object]] | None = None) -> list[Any]:
        """Run a statement. A damaged cache is removed. One that is busy, or on a full disk, is done without."""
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


def _row(path: str, stamp: int, facts: Facts) -> tuple[str, bytes]:
    return path, zlib.compress(msgspec.msgpack.encode((path, stamp, facts)), 1)
