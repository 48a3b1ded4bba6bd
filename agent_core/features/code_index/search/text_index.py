"""Keeps the stored entries of a project in step with its files."""

import signal
import sys
import zlib
from collections.abc import Collection
from dataclasses import fields

import msgspec
import pyarrow as pa

from jace.agent_core.events.search import IndexProgress
from jace.agent_core.features.code_index.search.corpus import Corpus, Entry, key_of, make_entry
from jace.agent_core.features.code_index.search.store import Store, Unwritable
from jace.agent_core.features.code_index.settings import SearchSettings
from jace.agent_core.features.code_index.sources import Project, Skipped, Source, Sources
from jace.agent_core.features.code_index.syntax import parse
from jace.agent_core.features.code_index.worker import Report

FOLDER = "text-1"
"""The index's folder, numbered by format. Another version of Jace keeps its own, which this one never opens."""
_FILES_PER_WRITE = 400
_SCHEMA = pa.schema(
    {
        **dict.fromkeys(("id", "checksum", "stamp"), pa.int64()),
        **dict.fromkeys(("path", "digest", "skipped", "problem"), pa.string()),
        **dict.fromkeys(("starts", "ends", "sizes", "keys"), pa.list_(pa.int64())),
        "symbols": pa.list_(pa.string()),
        "postings": pa.large_binary(),
    }
)


class TextIndex:
    def __init__(self, project: Project, sources: Sources) -> None:
        self._sources = sources
        self._settings = project.config.table(SearchSettings)
        self._store = Store(project.folder / FOLDER)
        self._corpus: Corpus | None = None
        self.entries: dict[str, Entry] = {}
        self.unparsable: Collection[str] = ()
        """Files that have crashed their grammar."""

    @property
    def corpus(self) -> Corpus:
        if self._corpus is None:
            self._corpus = Corpus(self.entries.values())
        return self._corpus

    def refresh(self, report: Report, under: str = "", suspect: Collection[str] = ()) -> tuple[int, int]:
        """Update the index, and count the files indexed and removed. `suspect` ones are read whatever their stamps."""
        # Entries made under other settings are out of date too.
        salt = hash((self._settings.chunk_lines, self._settings.max_file_bytes))
        stamps = {path: stamp ^ salt for path, stamp in self._sources.scan().items()}
        if not suspect and stamps == {path: entry.stamp for path, entry in self.entries.items()}:
            return 0, 0
        self._corpus = None
        with self._store.locked(lambda: report(IndexProgress(doing="Waiting for another Jace to finish indexing"))):
            try:
                return self._update(report, stamps, under, suspect)
            except Unwritable:
                self._store.drop()
                return self._update(report, stamps, under, suspect)

    def drop(self) -> None:
        with self._store.locked():
            self._store.drop()
        self.entries, self._corpus = {}, None

    def _update(self, report: Report, stamps: dict[str, int], under: str, suspect: Collection[str]) -> tuple[int, int]:
        if (rows := self._store.rows_if_changed()) is not None:
            self._load(rows)
        gone = self.entries.keys() - stamps.keys()
        if gone:
            self._store.write(None, list(map(key_of, gone)))
            self.entries = {path: entry for path, entry in self.entries.items() if path not in gone}
        current = {path for path, entry in self.entries.items() if entry.stamp == stamps[path]}.difference(suspect)
        changed = [path for path in stamps if path not in current and is_under(path, under)]
        for start in range(0, len(changed), _FILES_PER_WRITE):
            made = {}
            for done, path in enumerate(changed[start : start + _FILES_PER_WRITE], start):
                report(IndexProgress(doing="Indexing", done=done, total=len(changed), path=path))
                made[path] = self._entry(path, stamps[path])
            report(IndexProgress(doing="Indexing", done=start + len(made), total=len(changed)))
            new = [{"id": key_of(path), "checksum": _checksum(entry), **vars(entry)} for path, entry in made.items()]
            self._store.write(pa.Table.from_pylist(new, _SCHEMA), list(map(key_of, made.keys() & self.entries.keys())))
            self.entries |= made
        self._store.compact()
        return len(changed), len(gone)

    def _load(self, rows: pa.Table) -> None:
        """Read the stored entries and check them, since LanceDB does not notice every damaged byte."""
        try:
            listed = rows.to_pylist()
            entries = [Entry(**{field.name: row[field.name] for field in fields(Entry)}) for row in listed]
            sound = list(map(_checksum, entries)) == [row["checksum"] for row in listed]
        except (ValueError, KeyError, pa.ArrowException):
            sound = False
        self.entries = {entry.path: entry for entry in entries} if sound else {}
        if not sound:
            self._store.drop()

    def _entry(self, path: str, stamp: int) -> Entry:
        try:
            source = self._sources.read(path)
        except Skipped as reason:
            return Entry(path, stamp, skipped=str(reason))
        if path in self.unparsable:
            return make_entry(path, stamp, source, None, self._settings.chunk_lines, "the parser gave up on it")
        return self._parsed_entry(path, stamp, source)

    def _parsed_entry(self, path: str, stamp: int, source: Source) -> Entry:
        _end_after(self._settings.parse_seconds)
        try:
            parsed = parse(path, source.text)
            line = parsed.error_line if parsed else None
            problem = f"syntax not understood at line {min(line, len(source.lines))}" if line else ""
            return make_entry(path, stamp, source, parsed, self._settings.chunk_lines, problem)
        finally:
            _end_after(0)


def is_under(path: str, folder: str) -> bool:
    return not folder or f"{path}/".startswith(f"{folder}/")


def _end_after(cpu_seconds: float) -> None:
    """End the process after some seconds, since nothing else can interrupt a grammar. 0 lifts the limit."""
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)


def _checksum(entry: Entry) -> int:
    return zlib.crc32(msgspec.msgpack.encode(entry))
