"""What the search worker does: keeps a project's index in step with its files, and answers queries."""

import faulthandler
import math
import shutil
import signal
import sys
import time
import zlib
from collections import Counter
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import fields
from functools import cache
from pathlib import Path

import msgspec
import pyarrow as pa

from jace.agent_core.errors import JaceError
from jace.agent_core.events.search import Found, Hit, Indexed, IndexProgress
from jace.agent_core.features.code_index.search.chinese import with_english
from jace.agent_core.features.code_index.search.corpus import Corpus, Entry, key_of, make_entry
from jace.agent_core.features.code_index.search.ranking import rank, word_scores
from jace.agent_core.features.code_index.search.skim import likeliest
from jace.agent_core.features.code_index.search.store import Store, Unwritable
from jace.agent_core.features.code_index.search.vectors import Vectors
from jace.agent_core.features.code_index.settings import SearchSettings
from jace.agent_core.features.code_index.sources import Project, Skipped, Source, Sources
from jace.agent_core.features.code_index.syntax import parse
from jace.agent_core.features.code_index.watch import Watch
from jace.agent_core.features.code_index.worker import Report
from jace.agent_core.text.language import Message, marked, tr
from jace.agent_core.text.query import Query, read_query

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
_ATTEMPTS = 3
_FEW_FILES = 150
"""A search waits for this many files to be indexed. With more to do, it reads at most this many of the likeliest."""
_FEWEST_FILES = 20
"""How many of them it reads however late it is."""
_STEP_SECONDS = 1
"""How long the index is built at a stretch when nobody waits for it, and so how long a search may be held up."""


class Refreshed(msgspec.Struct, frozen=True):
    read: int = 0
    removed: int = 0
    unread: dict[str, int] = {}
    """The files that are still to be indexed, with their stamps."""


class TextIndex:
    def __init__(self, project: Project, sources: Sources) -> None:
        self._sources = sources
        self._settings = project.config.table(SearchSettings)
        self._store = Store(project.folder / FOLDER)
        self._corpus: Corpus | None = None
        self._in_step_with: dict[str, int] | None = None
        """The last scan that the entries were found to match."""
        self.entries: dict[str, Entry] = {}
        self._early: dict[str, Entry] = {}
        """Entries that were made for a partial answer, and are not stored yet."""
        self.unparsable: Collection[str] = ()
        """Files that have crashed their grammar."""

    @property
    def corpus(self) -> Corpus:
        if self._corpus is None:
            self._corpus = Corpus(self.entries.values())
        return self._corpus

    def refresh(
        self,
        report: Report,
        under: str = "",
        suspect: Collection[str] = (),
        seconds: float = math.inf,
        most: float = math.inf,
    ) -> Refreshed:
        """Update the index. `suspect` files are read whatever their stamps.

        It stops reading after `seconds`, and reads nothing if more than `most` files are to be read.
        """
        scan = self._sources.scan()
        if not suspect and scan == self._in_step_with:
            return Refreshed()
        # Entries made under other settings are out of date too.
        salt = hash((self._settings.chunk_lines, self._settings.max_file_bytes))
        stamps = {path: stamp ^ salt for path, stamp in scan.items()}
        if not suspect and stamps == {path: entry.stamp for path, entry in self.entries.items()}:
            self._in_step_with = scan
            return Refreshed()
        self._corpus = self._in_step_with = None
        with self._store.locked(lambda: report(IndexProgress(doing=tr("Waiting for another Jace to finish indexing")))):
            try:
                return self._update(report, stamps, under, suspect, seconds, most)
            except Unwritable:
                self._store.drop()
                return self._update(report, stamps, under, suspect, seconds, most)

    def partial_corpus(self, report: Report, unread: dict[str, int], query: Query, until: float) -> Corpus:
        """What is indexed, and as many of the likeliest unread files as can be read by the time `until`."""
        likely = likeliest(list(unread), query, self._sources.raw)[:_FEW_FILES]
        early = {}
        for done, path in enumerate(likely):
            if done >= _FEWEST_FILES and time.time() > until:
                break
            report(IndexProgress(doing=tr("Indexing"), done=done, total=len(unread), path=path))
            early[path] = self._early[path] = self._entry(path, unread[path])
        report(IndexProgress(doing=tr("Indexing"), done=len(early), total=len(unread)))
        return Corpus([*early.values(), *(entry for path, entry in self.entries.items() if path not in unread)])

    def drop(self) -> None:
        with self._store.locked():
            self._store.drop()
        self.entries, self._corpus, self._in_step_with = {}, None, None

    def _update(
        self, report: Report, stamps: dict[str, int], under: str, suspect: Collection[str], seconds: float, most: float
    ) -> Refreshed:
        if (rows := self._store.rows_if_changed()) is not None:
            self._load(rows)
        gone = self.entries.keys() - stamps.keys()
        if gone:
            self._store.write(None, list(map(key_of, gone)))
            self.entries = {path: entry for path, entry in self.entries.items() if path not in gone}
        current = {path for path, entry in self.entries.items() if entry.stamp == stamps[path]}.difference(suspect)
        changed = [path for path in stamps if path not in current and is_under(path, under)]
        done, until = 0, time.monotonic() + seconds
        while done < len(changed) <= most and time.monotonic() < until:
            made = {}
            for path in changed[done : done + _FILES_PER_WRITE]:
                report(IndexProgress(doing=tr("Indexing"), done=done, total=len(changed), path=path))
                made[path] = self._entry(path, stamps[path])
                done += 1
                if time.monotonic() > until:
                    break
            report(IndexProgress(doing=tr("Indexing"), done=done, total=len(changed)))
            new = [{"id": key_of(path), "checksum": _checksum(entry), **vars(entry)} for path, entry in made.items()]
            self._store.write(pa.Table.from_pylist(new, _SCHEMA), list(map(key_of, made.keys() & self.entries.keys())))
            self.entries |= made
        self._store.compact()
        return Refreshed(done, len(gone), {path: stamps[path] for path in changed[done:]})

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
        if (early := self._early.pop(path, None)) and early.stamp == stamp:
            return early
        try:
            source = self._sources.read(path)
        except Skipped as reason:
            return Entry(path, stamp, skipped=str(reason))
        if path in self.unparsable:
            return make_entry(path, stamp, source, None, self._settings.chunk_lines, marked("the parser gave up on it"))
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
    elif cpu_seconds:  # Windows has no such timer. This one goes by the clock, so it allows for a busy machine.
        faulthandler.dump_traceback_later(cpu_seconds * 3, exit=True)
    else:
        faulthandler.cancel_dump_traceback_later()


def _checksum(entry: Entry) -> int:
    return zlib.crc32(msgspec.msgpack.encode(entry))


class Service:
    def __init__(self, project: Project) -> None:
        self._sources = Sources(project, Watch(project.root, project.folder / "watch"))
        self._text = TextIndex(project, self._sources)
        self._vectors = Vectors(project, self._sources)
        self._thread = ThreadPoolExecutor(1)
        _prune(project.folder, project.config.table(SearchSettings).keep_days)

    def recover(self, report: Report, unparsable: Collection[str], damaged: bool) -> None:
        """Avoid what ended the last worker."""
        self._text.unparsable = unparsable
        if damaged:
            self._text.drop()

    def index(self, report: Report, under: str, wait: bool) -> Indexed:
        """Refresh the index. With `wait`, return only once the embeddings are done too."""
        refreshed = self._text.refresh(report, under)
        self._vectors.follow(self._text.corpus, retry=True)
        while not self._vectors.wait(0.2) and wait:
            doing, done, total = self._vectors.progress()
            report(IndexProgress(doing=doing.local, done=done, total=total))
        entries = [entry for path, entry in sorted(self._text.entries.items()) if is_under(path, under)]
        skipped = Counter(entry.skipped for entry in entries if entry.skipped)
        problems = {entry.path: entry.problem for entry in entries if entry.problem}
        return Indexed(
            files=len(entries) - skipped.total(),
            chunks=sum(len(entry.starts) for entry in entries),
            changed=refreshed.read,
            removed=refreshed.removed,
            skipped=dict(skipped),
            problems=problems | {e.path: e.skipped for e in entries if e.skipped in ("unreadable", "too large")},
            vectors=self._vectors.summary(),
        )

    def index_more(self, report: Report) -> int:
        """Build the index a little further, and count the files that are left."""
        if not (unread := self._text.refresh(report, seconds=_STEP_SECONDS).unread):
            self._vectors.follow(self._text.corpus)
        return len(unread)

    def search(
        self, report: Report, text: str, most: int, say: Callable[[object], str] = str, until: float | None = None
    ) -> Found:
        """With `until`, a time of the clock, it gives a partial answer about then if many files are to be indexed."""
        query = with_english(read_query(text))
        stale: set[str] = set()
        for _ in range(_ATTEMPTS):
            unread = self._text.refresh(report, suspect=stale, most=_FEW_FILES if until else math.inf).unread
            if unread and until:
                return self._partial(query, self._text.partial_corpus(report, unread, query, until), most, say)
            self._vectors.follow(self._text.corpus)
            # LanceDB searches outside the interpreter's lock, so the words are scored meanwhile.
            searching = self._thread.submit(self._vectors.similarity, text)
            by_words = word_scores(self._text.corpus, query)
            try:
                similarity, note = searching.result(), ""
            except JaceError as reason:
                similarity, note = None, say(Message("Text search only. {reason}", reason=reason))
            hits, stale = self._hits(self._text.corpus, rank(self._text.corpus, query, by_words, similarity, most))
            if not stale:
                break
        return _found(query, hits, note, pending=not self._vectors.wait(0))

    def _partial(self, query: Query, corpus: Corpus, most: int, say: Callable[[object], str]) -> Found:
        hits, _ = self._hits(corpus, rank(corpus, query, word_scores(corpus, query), None, most))
        note = Message(
            "Partial: the index is still being built, so only the likeliest files were searched. "
            "Search again later to cover them all."
        )
        return _found(query, hits, say(note), partial=True)

    def _hits(self, corpus: Corpus, ranked: list[tuple[int, float]]) -> tuple[list[Hit], set[str]]:
        """The hits, with their text as the files have it now, and the paths that turn out to have changed."""
        read = cache(self._sources.unchanged)
        hits, stale = [], set()
        for chunk, score in ranked:
            entry, number = corpus.locate(chunk)
            if not (source := read(entry.path, entry.digest)):
                stale.add(entry.path)
                continue
            hit = Hit(
                path=entry.path,
                start_line=entry.starts[number],
                end_line=entry.ends[number],
                symbol=entry.symbols[number],
                score=round(score, 4),
                text=entry.text(number, source),
            )
            hits.append(hit)
        return hits, stale


def _found(query: Query, hits: list[Hit], note: str, pending: bool = False, partial: bool = False) -> Found:
    words = tuple(sorted(query.matches("\n".join(hit.text for hit in hits))))
    return Found(query=query.text, hits=tuple(hits), words=words, note=note, pending=pending, partial=partial)


def _prune(own: Path, keep_days: float) -> None:
    """Drop the vectors of models, and the indexes of projects, that have long gone unused."""
    oldest = time.time() - keep_days * 86_400
    for mark in list(own.parent.glob("*/*/used")):
        with suppress(OSError):
            if mark.stat().st_mtime < oldest:
                whole = mark.parent.name == FOLDER and mark.parent.parent != own
                shutil.rmtree(mark.parent.parent if whole else mark.parent)
