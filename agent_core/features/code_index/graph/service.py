"""One project's graph, in a worker process, and its cache on disk. Every question first catches up with the files."""

import contextlib
import gc
import re
import sqlite3
import zlib
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from jace.agent_core.errors import JaceError
from jace.agent_core.events.graph import Answer, Impact, Size, Symbol
from jace.agent_core.features.code_index.graph.confirm import Confirmer
from jace.agent_core.features.code_index.graph.facts import Facts
from jace.agent_core.features.code_index.graph.languages.table import matters, read_facts
from jace.agent_core.features.code_index.graph.links import Links
from jace.agent_core.features.code_index.graph.names import Names
from jace.agent_core.features.code_index.graph.relations import Way
from jace.agent_core.features.code_index.graph.symbols import Symbols
from jace.agent_core.features.code_index.graph.walking import Walk, outline
from jace.agent_core.features.code_index.graph.wording import listed
from jace.agent_core.features.code_index.settings import GraphSettings
from jace.agent_core.features.code_index.sources import Project, Skipped, Sources
from jace.agent_core.features.code_index.syntax import language_of
from jace.agent_core.features.code_index.worker import Report
from jace.agent_core.settings.atomic import make_private_folder
from jace.agent_core.text import one_line

_BATCH = 200
"""How many files are saved together, so that a cancelled build is not lost."""
_LANGUAGES = "The graph covers Python, Java, JavaScript, TypeScript, Go, Rust, C and C++"
VERSION = 2
"""The cache's version. Raise it when a reader finds anything new. Each has its own file, so others are untouched."""
_WAIT_SECONDS = 5
_PASSING = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_FULL")
_HUNK = re.compile(r"@@ -\S+ \+(\d+)(?:,(\d+))? @@")


class GraphService:
    def __init__(self, project: Project) -> None:
        self._root, self._folder = project.root, project.folder / "graph"
        self._sources, self._cache = Sources(project), Cache(self._folder)
        self._stamps: dict[str, int] | None = None
        self._files: dict[str, Facts] = {}
        self._matters = cache(matters)
        self._settings: GraphSettings | None = None

    def build(self, report: Report, settings: GraphSettings) -> Size:
        self._catch_up(report, settings)
        scopes = [facts.scopes for facts in self._files.values() if facts.scopes]
        return Size(files=len(scopes), symbols=sum(len({scope.symbol for scope in each} - {""}) for each in scopes))

    def query(self, report: Report, settings: GraphSettings, name: str, ways: Sequence[Way], depth: int) -> Answer:
        walk = self._catch_up(report, settings)
        symbols = self._links.symbols
        if not (found := symbols.find(name.removeprefix(f"{self._root}/")) or self._links.outside(name)):
            nearest = symbols.nearest(name)
            hint = (
                f"The nearest are:\n{listed(nearest)}"
                if nearest
                else f"{_LANGUAGES}: their types, functions and files."
            )
            raise JaceError(f"No symbol is named {one_line(name, 80)!r}. {hint}")
        most = settings.max_matches
        followed = tuple(walk.neighbours(symbol, ways, min(depth, settings.max_depth)) for symbol in found[:most])
        notes = (
            [f"Followed to depth {settings.max_depth}, which is graph.max_depth."] if depth > settings.max_depth else []
        )
        notes += (
            [f"Not followed beyond {settings.max_edges:,} edges, which is graph.max_edges."] if walk.cut_short else []
        )
        return Answer(found=followed, others=tuple(found[most:]), notes=tuple(notes))

    def outline(self, report: Report, settings: GraphSettings, within: str, tokens: int) -> str:
        self._catch_up(report, settings)
        inside = (path for path in self._files if within in (".", path) or path.startswith(f"{within}/"))
        if not (paths := [path for path in inside if self._files[path].scopes]):
            raise JaceError(f"There is no source file at {one_line(within)}. {_LANGUAGES}, but no ignored file.")
        return outline(self._links, paths, tokens)

    def impact(self, report: Report, settings: GraphSettings, diffs: Mapping[str, str]) -> dict[str, list[Impact]]:
        """The callers and tests of the symbols that these diffs touch, by path."""
        walk = self._catch_up(report, settings)
        impacts = {}
        for path, diff in diffs.items():
            exists = (self._root / path).exists()
            if language_of(path) and (not exists or self._files.get(path, Facts()).scopes):
                lines = self._sources.read(path).lines if exists else []
                impacts[path] = [walk.impact(*each) for each in changed_symbols(self._links.symbols, path, lines, diff)]
        return impacts

    def _catch_up(self, report: Report, settings: GraphSettings) -> Walk:
        stamps = {path: stamp for path, stamp in self._sources.scan().items() if self._matters(path)}
        if stamps != self._stamps or settings != self._settings:
            with _uncollected() if self._stamps is None else contextlib.nullcontext():
                self._read(report, stamps)
            self._links = Links(Names(self._files, self._root.name), settings.max_guesses)
            self._confirmer = Confirmer(self._links, self._sources, self._root, self._folder)
            self._stamps, self._settings = stamps, settings
        return Walk(self._links, self._confirmer, settings)

    def _read(self, report: Report, stamps: dict[str, int]) -> None:
        before = self._stamps
        if before is None:
            files = self._cache.load(stamps)
        else:
            files = {path: facts for path, facts in self._files.items() if before[path] == stamps.get(path)}
        if before is None or before.keys() - stamps.keys():
            self._cache.keep_only(stamps)
        stale = [path for path in stamps if path not in files]
        for start in range(0, len(stale), _BATCH):
            if len(stale) > _BATCH:
                report((start, len(stale)))
            read = [(path, stamps[path], self._facts(path)) for path in stale[start : start + _BATCH]]
            self._cache.save(read)
            files.update((path, facts) for path, _, facts in read)
        self._files = {path: files[path] for path in stamps}

    def _facts(self, path: str) -> Facts:
        try:
            return read_facts(path, self._sources.read(path).text)
        except Skipped:
            return Facts()


@contextlib.contextmanager
def _uncollected() -> Iterator[None]:
    """Keep the garbage collector off the facts. They have no cycles, and each collection would walk them all."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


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


def changed_symbols(symbols: Symbols, path: str, lines: list[str], diff: str) -> Iterator[tuple[Symbol, bool]]:
    """The symbols that a diff touches, each with whether it is gone. `lines` are the file's now."""
    old: list[str] = []
    added, removed, passed = [], [], 0
    for row in diff.split("\n"):
        if hunk := _HUNK.match(row):
            start = int(hunk[1]) - (hunk[2] != "0")
            old += lines[passed:start]
            passed = start
        elif row[:1] in (" ", "+", "-"):
            passed += row[0] != "-"
            old += [] if row[0] == "+" else [row[1:]]
            if row[1:].strip():
                added += [passed] if row[0] == "+" else []
                removed += [len(old)] if row[0] == "-" else []
    before = Symbols(Names({path: read_facts(path, "\n".join(old + lines[passed:]))}, ""))
    now = symbols.in_file(path) if lines else {}
    touched = [before.at(path, line) for line in removed] + [symbols.at(path, line) for line in added if lines]
    for local, symbol in {each.local: each for each in touched if each.kind not in ("file", "module")}.items():
        yield (symbols.of(now[local][0]), False) if local in now else (symbol, True)
