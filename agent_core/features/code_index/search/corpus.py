"""What the index keeps of each file, and all files as flat arrays, in which a term is found by bisection."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cache
from itertools import chain
from pathlib import PurePosixPath

import numpy as np
from numpy.typing import NDArray

from jace.agent_core.features.code_index.sources import Source, digest
from jace.agent_core.features.code_index.syntax import Chunk, Parsed, chunks, text_of
from jace.agent_core.text.terms import WORD, import_term, name_term, parts_in, stem, terms_in
from jace.agent_core.workspace.roles import role_of

Numbers = NDArray[np.int64]
Scores = NDArray[np.float64]


class Field(IntEnum):
    BODY = 0
    PROSE = 1
    NAME = 2
    SCOPE = 3
    FILE = 4
    FOLDER = 5
    EXACT = 6
    """The field for the terms of `name_term` and `import_term`."""


# A posting is one number, so that sorting them all makes the inverted index: term, chunk, field, count.
TERM_SHIFT, CHUNK_SHIFT, FIELD_SHIFT = 32, 9, 6
_BELOW_TERM = (1 << TERM_SHIFT) - 1
MOST_COUNT = (1 << FIELD_SHIFT) - 1
WHOLE = 12
"""The count of a name that is defined in the way that matters most."""

_SHARED_LETTERS = 4
_NAMED_BY_FOLDER = ("__init__", "mod", "index", "main", "lib")
_CONSTANT = re.compile(
    r"^(?:(?:[ \t]*(?:export|pub|public|private|const|static|final)\b[\w<>\[\] ]*? |var |let )?(\w+)[ \t]*[:=]"
    r"|#define (\w+))",
    re.MULTILINE,
)
_IMPORT = re.compile(r"^[ \t]*(?:(?:pub )?use |import |from |#include|\} from |export .* from ).*", re.MULTILINE)
_EXPORT = re.compile(r"^[ \t]*(?:pub use [^;]+|export (?:type )?\{[^}]+|__all__ = [\[(][^\])]+)", re.MULTILINE)
_KEYWORD = re.compile(
    r"^[ \t]*(?:[\w()]+ ){0,3}(?:class|def|fn|fun|func|function|interface|module|struct|TABLE)[ \t]+(\w+)", re.MULTILINE
)
_WEIGHT_OF_KIND = {
    **dict.fromkeys(("class", "interface", "type"), WHOLE),
    "function": 10,
    "method": 8,
    "variable": 7,
    "export": 5,
    "module": 4,
    "impl": 4,
}


@dataclass(frozen=True)
class Entry:
    path: str
    stamp: int
    digest: str = ""
    skipped: str = ""
    problem: str = ""
    starts: list[int] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)
    symbols: list[str] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    """Each chunk's number of terms."""
    keys: list[int] = field(default_factory=list)
    """Each chunk's digest, under which its vector is kept."""
    postings: bytes = b""

    def text(self, chunk: int, source: Source) -> str:
        return "\n".join(source.lines[self.starts[chunk] - 1 : self.ends[chunk]])


def key_of(text: str) -> int:
    return int(digest(text.encode(errors="replace"))[:15], 16)


def passage(path: str, symbol: str, text: str) -> str:
    """A chunk as it is embedded."""
    return f"{path} {symbol}\n{text}"


def make_entry(path: str, stamp: int, source: Source, parsed: Parsed | None, most_lines: int, problem: str) -> Entry:
    found = list(chunks(path, source.lines, parsed, most_lines))
    prose: dict[int, str] = {}
    for node in parsed.prose if parsed else ():
        prose.update(enumerate(text_of(node).rstrip().split("\n"), node.start_point[0] + 1))
    entry = Entry(path, stamp, source.digest, problem=problem)
    terms: list[int] = []
    places, lengths = [], []

    def add(number: int, where: Field, more: Iterable[int]) -> int:
        before = len(terms)
        terms.extend(more)
        places.append(number << CHUNK_SHIFT | where << FIELD_SHIFT)
        lengths.append(len(terms) - before)
        return lengths[-1]

    for number, chunk in enumerate(found):
        text = "\n".join(source.lines[chunk.start_line - 1 : chunk.end_line])
        scope, _, name = chunk.symbol.rpartition(".") if parsed else ("", "", chunk.symbol)
        entry.starts.append(chunk.start_line)
        entry.ends.append(chunk.end_line)
        entry.symbols.append(chunk.symbol)
        entry.keys.append(key_of(passage(path, chunk.symbol, text)))
        entry.sizes.append(add(number, Field.BODY, terms_in(text)))
        remarks = filter(None, map(prose.get, range(chunk.start_line, chunk.end_line + 1)))
        add(number, Field.PROSE, terms_in(" ".join(remarks)))
        add(number, Field.NAME if chunk.defines or not parsed else Field.SCOPE, terms_in(name))
        add(number, Field.SCOPE, terms_in(scope))
        add(number, Field.EXACT, _defined(chunk, text))
    if found:
        name, folders = file_name(path)
        add(0, Field.FILE, terms_in(name))
        add(0, Field.EXACT, map(import_term, set(WORD.findall(" ".join(_IMPORT.findall(source.text))))))
        add(0, Field.FOLDER, terms_in(folders))
    packed = np.array(terms, np.uint64) << TERM_SHIFT | np.repeat(np.array(places, np.uint64), lengths)
    distinct, counts = np.unique(packed, return_counts=True)
    return replace(entry, postings=(distinct | counts.clip(max=MOST_COUNT).astype(np.uint64)).tobytes())


def file_name(path: str) -> tuple[str, str]:
    """What a file is called, which for `cart/__init__.py` is cart, and the folders above that."""
    file = PurePosixPath(path)
    if file.stem in _NAMED_BY_FOLDER and file.parent.name:
        return file.parent.name, str(file.parent.parent)
    return file.stem, str(file.parent)


def _defined(chunk: Chunk, text: str) -> Iterator[int]:
    """The names that it defines. Each is repeated, so that its count tells how much such a definition matters."""
    names: dict[str, str] = {}
    if not chunk.symbol or chunk.defines not in ("", "function"):
        names |= {name: "export" for line in _EXPORT.findall(text) for name in WORD.findall(line)}
        names |= {assigned or macro: "variable" for assigned, macro in _CONSTANT.findall(text)}
        # For languages with no grammar here, and for what Rust wraps in a macro.
        names |= dict.fromkeys(_KEYWORD.findall(text), "function")
    if chunk.defines:
        scopes = chunk.symbol.split(".")
        names[scopes[-1]] = "method" if chunk.defines == "function" and len(scopes) > 1 else chunk.defines
        names[".".join(scopes[-2:])] = chunk.defines
    for name, kind in names.items():
        yield from [name_term(name)] * _WEIGHT_OF_KIND[kind]


class Corpus:
    """All chunks of a project, numbered through all files in the order of their paths."""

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

        self._file_words = sorted(set().union(*(_file_words(entry.path) for entry in self.entries)))

    def __len__(self) -> int:
        return len(self.file_of)

    def postings(self, term: int) -> tuple[Numbers, Numbers, Numbers]:
        """The chunks that have the term, with the field and the count of each."""
        (start,), (end,) = self._spans(np.array([term]))
        found = (self._postings[start:end] & _BELOW_TERM).astype(np.int64)
        return found >> CHUNK_SHIFT, found % (1 << CHUNK_SHIFT) >> FIELD_SHIFT, found & MOST_COUNT

    def words_like(self, word: str) -> list[str]:
        """The other stems in files' names that begin as this one does, like formatt(er) for format, or the reverse."""
        if len(word) < _SHARED_LETTERS:
            return []
        start = word[:_SHARED_LETTERS]
        near = self._file_words[bisect_left(self._file_words, start) : bisect_left(self._file_words, f"{start}~")]
        return [
            other for other in near if other != word and (other.startswith(word[:-1]) or word.startswith(other[:-1]))
        ]

    def locate(self, chunk: int) -> tuple[Entry, int]:
        """Its file's entry, and its number there."""
        file = self.file_of[chunk]
        return self.entries[file], int(chunk - self.first_chunk[file])

    def _spans(self, terms: Numbers) -> tuple[Numbers, Numbers]:
        lowest = terms.astype(np.uint64) << TERM_SHIFT
        return self._postings.searchsorted(lowest), self._postings.searchsorted(lowest | _BELOW_TERM)


@cache
def _file_words(path: str) -> set[str]:
    return set(map(stem, parts_in(file_name(path)[0])))


@cache
def _facts(path: str) -> tuple[int, int, int]:
    name, _ = file_name(path)
    return role_of(path), len(parts_in(name)) or 1, import_term(name)
