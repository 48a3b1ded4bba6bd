"""All entries of a project as flat arrays, in which a term's postings are found by bisection."""

from collections.abc import Iterable
from functools import cache
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from jace.agent_core.features.code_index.search.entry import (
    CHUNK_SHIFT,
    FIELD_SHIFT,
    MOST_COUNT,
    TERM_SHIFT,
    Entry,
    file_name,
)
from jace.agent_core.text.terms import import_term, parts_in
from jace.agent_core.workspace.roles import role_of

Numbers = NDArray[np.int64]
Scores = NDArray[np.float64]
_BELOW_TERM = (1 << TERM_SHIFT) - 1


class Corpus:
    """Chunks are numbered through all files, in the order of their paths."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self.entries = sorted((entry for entry in entries if entry.starts), key=lambda entry: entry.path)
        counts = np.array([len(entry.starts) for entry in self.entries], np.int64)
        self.first_chunk = np.cumsum(counts) - counts
        self.file_of = np.repeat(np.arange(len(counts)), counts)
        self.keys = np.fromiter(chain.from_iterable(entry.keys for entry in self.entries), np.int64)
        self.sizes = np.fromiter(chain.from_iterable(entry.sizes for entry in self.entries), np.float64)
        self.file_sizes = np.bincount(self.file_of, self.sizes).astype(np.float64)
        lengths = np.array([len(entry.postings) // 8 for entry in self.entries], np.int64)
        self._postings = np.repeat(self.first_chunk.astype(np.uint64) << CHUNK_SHIFT, lengths)
        self._postings += np.frombuffer(b"".join(entry.postings for entry in self.entries), np.uint64)
        self._postings.sort()
        facts = np.array([_facts(entry.path) for entry in self.entries], np.int64).reshape(-1, 3)
        self.roles, self.name_lengths, imported = facts.T
        starts, ends = self._spans(imported)
        self.importers = ends - starts
        """For each file, how many have its name on an import line."""

    def __len__(self) -> int:
        return len(self.file_of)

    def postings(self, term: int) -> tuple[Numbers, Numbers, Numbers]:
        """The chunks that have the term, with the field and the count of each."""
        (start,), (end,) = self._spans(np.array([term]))
        found = (self._postings[start:end] & _BELOW_TERM).astype(np.int64)
        return found >> CHUNK_SHIFT, found % (1 << CHUNK_SHIFT) >> FIELD_SHIFT, found & MOST_COUNT

    def locate(self, chunk: int) -> tuple[Entry, int]:
        """Its file's entry, and its number there."""
        file = self.file_of[chunk]
        return self.entries[file], int(chunk - self.first_chunk[file])

    def _spans(self, terms: Numbers) -> tuple[Numbers, Numbers]:
        lowest = terms.astype(np.uint64) << TERM_SHIFT
        return self._postings.searchsorted(lowest), self._postings.searchsorted(lowest | _BELOW_TERM)


@cache
def _facts(path: str) -> tuple[int, int, int]:
    name, _ = file_name(path)
    return role_of(path), len(parts_in(name)) or 1, import_term(name)
