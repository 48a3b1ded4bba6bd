"""Embeds a project's chunks on a thread, and finds those that are nearest to a query."""

import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice

import numpy as np
import pyarrow as pa

from jace.agent_core.errors import JaceError
from jace.agent_core.features.code_index.search.corpus import Corpus, Numbers, Scores, passage
from jace.agent_core.features.code_index.search.embedders import Embedder, Matrix, open_embedder
from jace.agent_core.features.code_index.search.store import Unwritable, VectorIndex, VectorStore
from jace.agent_core.features.code_index.settings import SearchSettings
from jace.agent_core.features.code_index.sources import Project, Sources, digest
from jace.agent_core.text.language import Message, tr

_ENOUGH = 0.9
"""The share of chunks that must be embedded. With less, vectors would favour whichever files came first."""
_RETRY_SECONDS = 30
_SAVE_SECONDS = 1
_NEAREST = 1000


@dataclass(frozen=True, eq=False)
class _Known:
    """What the store holds. It is replaced whole, so that a search never sees it half changed."""

    keys: Numbers = field(default_factory=lambda: np.zeros(0, np.int64))
    """The chunks' keys, in ascending order."""
    total: Scores = field(default_factory=lambda: np.zeros(0))
    """The sum of the vectors."""
    blocks: tuple[tuple[Numbers, Matrix], ...] = ()
    """The keys and vectors, as they were loaded and then added."""
    index: VectorIndex | None = None
    """It covers the start of the first block, and so lacks the last edits. In a small project it is empty."""

    def plus(self, keys: Numbers, block: Matrix) -> "_Known":
        block = np.nan_to_num(block.astype(np.float32), copy=False)
        total = block.sum(axis=0, dtype=np.float64)
        return _Known(
            np.sort(np.concatenate([self.keys, keys])),
            total + self.total if len(self.keys) else total,
            (*self.blocks, (keys, block)),
            self.index,
        )


class Vectors:
    """The chunks' embeddings, kept by each chunk's digest, so that an edit embeds only the chunks that it changed."""

    def __init__(self, project: Project, sources: Sources) -> None:
        self._project, self._sources = project, sources
        self._embedder: Embedder | None = None
        self._store: VectorStore | None = None
        self._known = _Known()
        self._lost_index: VectorIndex | None = None
        """One that could not be searched, so that all vectors were compared in its place."""
        self._corpus = Corpus(())
        self._wanted, self._idle, self._switch = threading.Event(), threading.Event(), threading.Lock()
        self._began = self._failed = 0.0
        self._failure, self._downloading = Message(""), ""
        self._download_failed_before = False
        """Whether an earlier download failed. If so, no search waits for this one."""
        self._width = 0
        """The length of the model's newest vector."""
        self._wanted.set()
        threading.Thread(target=self._work, daemon=True).start()

    def follow(self, corpus: Corpus, retry: bool = False) -> None:
        retry = bool(self._failure) and (retry or time.monotonic() - self._failed > _RETRY_SECONDS)
        changed, self._corpus = corpus is not self._corpus, corpus
        if retry or (changed and not self._failure):
            self._wake()

    def wait(self, seconds: float) -> bool:
        """Wait for the embedding, and return whether it is over."""
        return self._idle.wait(seconds)

    def progress(self) -> tuple[Message, int, int]:
        if self._downloading:
            return Message("Downloading {downloading}", downloading=self._downloading), 0, 0
        return Message("Embedding"), int((_rows(self._corpus, self._known) >= 0).sum()), len(self._corpus)

    def unavailable(self) -> Message:
        """Why vectors cannot be used now. Empty if they can."""
        doing, done, total = self.progress()
        if self._embedder and done >= _ENOUGH * total:
            return Message("")
        if self._idle.is_set() and (self._failure or not self._embedder):
            return self._failure or Message("Embeddings are off.")
        if self._downloading and self._download_failed_before:
            return Message(
                "{downloading} is not downloaded yet: the last try failed or was cut short.",
                downloading=self._downloading,
            )
        return Message(
            "{doing} is under way ({done:,} of {total:,} chunks)." if total else "{doing} is under way.",
            doing=doing,
            done=done,
            total=total,
        )

    def summary(self) -> str:
        if unavailable := self.unavailable():
            return tr("Text search only. {unavailable}", unavailable=unavailable)
        assert self._embedder
        return tr(
            "{n:,} embedded with {model}. {failure}",
            n=self.progress()[1],
            model=self._embedder.name,
            failure=self._failure,
        ).strip()

    def similarity(self, query: str) -> Scores | None:
        """For each chunk, how much nearer it is to the query than the average one; 0 for those that are far.

        `None` if embeddings are off. Raises `JaceError` with any other reason why vectors cannot be used.
        """
        until = self._began + self._project.config.table(SearchSettings).embedding_wait
        while (
            time.monotonic() < until
            and not (self._downloading and self._download_failed_before)
            and not self._idle.wait(0.02)
        ):
            pass
        if self._idle.is_set() and not (self._embedder or self._failure):
            return None
        if reason := self.unavailable() or self._failure:
            raise JaceError(reason)
        assert self._embedder
        try:
            (vector,), known = self._embedder.query(query), self._known
        except JaceError as error:
            self._fail(Message.of(error))
            raise
        self._width = len(vector)
        if self._outdated(known):
            self._wake()
            raise JaceError("The server's model has changed, so the chunks are being embedded again.")
        if not (len(known.keys) and vector.any()):
            return np.zeros(len(self._corpus))
        keys, cosines = self._nearest(vector, known)
        by_row = np.zeros(len(known.keys) + 1)
        by_row[_positions(keys, known.keys)] = np.nan_to_num(cosines - known.total @ vector / len(known.keys))
        by_row[-1] = 0  # For the chunks without a vector.
        return by_row[_rows(self._corpus, known)]

    def _nearest(self, vector: Matrix, known: _Known) -> tuple[Numbers, Scores]:
        """The keys and cosines of the vectors nearest in the index, and of all that it lacks."""
        (keys, block), *newer = known.blocks
        if known.index:
            if (rows := known.index.nearest(vector, _NEAREST)) is None:
                self._lost_index = known.index
                self._wake()
            else:
                rows = np.concatenate([rows, np.arange(len(known.index), len(keys))])
                keys, block = keys[rows], block[rows]
        blocks = [(keys, block), *newer]
        return np.concatenate([keys for keys, _ in blocks]), np.concatenate([block @ vector for _, block in blocks])

    def _outdated(self, known: _Known) -> bool:
        return bool(self._width and len(known.keys)) and len(known.total) != self._width

    def _wake(self) -> None:
        with self._switch:
            if self._idle.is_set() or not self._began:
                self._began = time.monotonic()
            self._failure = Message("")
            self._idle.clear()
            self._wanted.set()

    def _on_download(self, model: str, again: bool) -> None:
        self._downloading, self._download_failed_before = model, again

    def _fail(self, reason: Message) -> None:
        self._failure, self._failed = reason, time.monotonic()

    def _work(self) -> None:
        while self._wanted.wait():
            self._wanted.clear()
            try:
                self._catch_up()
            except Exception as error:
                self._fail(
                    Message.of(error)
                    if isinstance(error, JaceError)
                    else Message("Embedding failed: {error!r}.", error=error)
                )
                self._wanted.clear()
            with self._switch:
                self._downloading = ""
                if not self._wanted.is_set():
                    self._idle.set()

    def _catch_up(self) -> None:
        if not self._embedder:
            self._embedder = open_embedder(self._project.config, self._on_download)
            self._downloading = ""
        if not (embedder := self._embedder) or not len(corpus := self._corpus):
            return
        name = f"vectors-1-{digest(embedder.identity.encode(errors='replace'))}"
        store = self._store = self._store or VectorStore(self._project.folder / name)
        with store.locked():
            if self._lost_index and self._lost_index is self._known.index:
                store.rebuild_index()
            self._load(store)
        missing = self._missing(corpus)
        while not self._wanted.is_set() and self._embed_some(embedder, store, missing):
            pass
        keys = self._known.keys
        unused = keys[~np.isin(keys, corpus.keys)]
        with store.locked():
            self._load(store)
            if wasteful := len(unused) > len(keys) // 5:
                store.write(None, unused.tolist())
            if store.compact(always=wasteful):
                self._load(store, again=True)

    def _embed_some(self, embedder: Embedder, store: VectorStore, missing: Iterator[tuple[int, str]]) -> bool:
        """Embed for a second and save the result, also when a request fails. False once nothing is missing."""
        keys: list[int] = []
        blocks, until = [], time.monotonic() + _SAVE_SECONDS
        try:
            while time.monotonic() < until and (batch := dict(islice(missing, embedder.batch))):
                blocks.append(embedder.passages(list(batch.values())))
                keys += batch
        finally:
            if blocks:
                self._save(store, np.array(keys, np.int64), np.concatenate(blocks))
        return bool(blocks)

    def _save(self, store: VectorStore, keys: Numbers, block: Matrix) -> None:
        self._width = block.shape[1]
        with store.locked():
            self._load(store)
            # Another process may have embedded some of them meanwhile.
            new = ~np.isin(keys, self._known.keys)
            keys, block = keys[new], block[new]
            column = pa.FixedSizeListArray.from_arrays(block.astype(np.float16).ravel(), self._width)
            try:
                store.write(pa.table({"id": keys, "vector": column}))
            except Unwritable:
                store.drop()
                raise
        self._known = self._known.plus(keys, block)

    def _load(self, store: VectorStore, again: bool = False) -> None:
        if (rows := store.rows_if_changed(again)) is not None:
            self._known = _Known()
            if len(rows):
                flat = rows["vector"].combine_chunks().flatten().to_numpy(zero_copy_only=False)
                self._known = _Known(index=store.index).plus(rows["id"].to_numpy(), flat.reshape(len(rows), -1))
        if self._outdated(self._known):
            store.drop()
            self._known = _Known()
            self._wanted.set()

    def _missing(self, corpus: Corpus) -> Iterator[tuple[int, str]]:
        read = lru_cache(maxsize=1)(self._sources.unchanged)
        chunks = np.flatnonzero(_rows(corpus, self._known) < 0)
        for chunk in np.sort(chunks[np.unique(corpus.keys[chunks], return_index=True)[1]]).tolist():
            entry, number = corpus.locate(chunk)
            if source := read(entry.path, entry.digest):
                yield entry.keys[number], passage(entry.path, entry.symbols[number], entry.text(number, source))


@lru_cache(maxsize=1)
def _rows(corpus: Corpus, known: _Known) -> Numbers:
    """For each chunk, which of the known vectors is its own, or -1."""
    return _positions(corpus.keys, known.keys)


def _positions(wanted: Numbers, ascending: Numbers) -> Numbers:
    """Where each wanted number is in a sorted array, or -1."""
    places = ascending.searchsorted(wanted)
    return np.where(np.append(ascending, 0)[places] == wanted, places, -1)
