"""What the search worker does: index a project and answer queries."""

import shutil
import time
from collections import Counter
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

from jace.agent_core.errors import JaceError
from jace.agent_core.events.search import Found, Hit, Indexed, IndexProgress
from jace.agent_core.features.code_index.search.ranking import rank, word_scores
from jace.agent_core.features.code_index.search.text_index import FOLDER, TextIndex, is_under
from jace.agent_core.features.code_index.search.vectors import Vectors
from jace.agent_core.features.code_index.settings import SearchSettings
from jace.agent_core.features.code_index.sources import Project, Skipped, Sources
from jace.agent_core.features.code_index.watch import Watch
from jace.agent_core.features.code_index.worker import Report
from jace.agent_core.text.query import read_query

_ATTEMPTS = 3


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
        changed, removed = self._text.refresh(report, under)
        self._vectors.follow(self._text.corpus, retry=True)
        while not self._vectors.wait(0.2) and wait:
            doing, done, total = self._vectors.progress()
            report(IndexProgress(doing=doing, done=done, total=total))
        entries = [entry for path, entry in sorted(self._text.entries.items()) if is_under(path, under)]
        skipped = Counter(entry.skipped for entry in entries if entry.skipped)
        problems = {entry.path: entry.problem for entry in entries if entry.problem}
        return Indexed(
            files=len(entries) - skipped.total(),
            chunks=sum(len(entry.starts) for entry in entries),
            changed=changed,
            removed=removed,
            skipped=dict(skipped),
            problems=problems | {e.path: e.skipped for e in entries if e.skipped in ("unreadable", "too large")},
            vectors=self._vectors.summary(),
        )

    def search(self, report: Report, text: str, most: int) -> Found:
        query = read_query(text)
        stale: set[str] = set()
        for _ in range(_ATTEMPTS):
            self._text.refresh(report, suspect=stale)
            self._vectors.follow(self._text.corpus)
            # LanceDB searches outside the interpreter's lock, so the words are scored meanwhile.
            searching = self._thread.submit(self._vectors.similarity, text)
            by_words = word_scores(self._text.corpus, query)
            try:
                similarity, note = searching.result(), ""
            except JaceError as reason:
                similarity, note = None, f"Text search only. {reason}"
            hits, stale = self._hits(rank(self._text.corpus, query, by_words, similarity, most))
            if not stale:
                break
        words = query.matches("\n".join(hit.text for hit in hits))
        pending = not self._vectors.wait(0)
        return Found(query=text, hits=tuple(hits), words=tuple(sorted(words)), note=note, pending=pending)

    def _hits(self, ranked: list[tuple[int, float]]) -> tuple[list[Hit], set[str]]:
        """The hits, with their text as the files have it now, and the paths that turn out to have changed."""
        corpus, read = self._text.corpus, cache(self._sources.read)
        hits, stale = [], set()
        for chunk, score in ranked:
            entry, number = corpus.locate(chunk)
            try:
                source = read(entry.path)
            except Skipped:
                source = None
            if not source or source.digest != entry.digest:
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


def _prune(own: Path, keep_days: float) -> None:
    """Drop the vectors of models, and the indexes of projects, that have long gone unused."""
    oldest = time.time() - keep_days * 86_400
    for mark in list(own.parent.glob("*/*/used")):
        with suppress(OSError):
            if mark.stat().st_mtime < oldest:
                whole = mark.parent.name == FOLDER and mark.parent.parent != own
                shutil.rmtree(mark.parent.parent if whole else mark.parent)
