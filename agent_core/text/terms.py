"""Turns text into terms: identifiers whole and split, stemmed; CJK by characters and pairs."""

import re
import unicodedata
import zlib
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, pairwise

import snowballstemmer

_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0002ffff"
WORD = re.compile(rf"[{_CJK}]+|[^\W{_CJK}]+")
_ASCII_WORD = re.compile(r"\w+", re.ASCII)
"""The same for text that is all ASCII, and far quicker."""
is_cjk = re.compile(rf"[{_CJK}]").match
is_chinese = re.compile("[\u3400-\u9fff]+").fullmatch
_PART = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")


def stem(word: str) -> str:
    return str(snowballstemmer.stemmer("english").stemWord(word))  # One stemmer cannot serve two threads.


def term(text: str) -> int:
    """A word's number. With numbers, the index holds none of the project's text but paths and names."""
    return zlib.crc32(text.encode(errors="replace"))


def parts(word: str) -> list[str]:
    """Split a word: `parseHTTPDate` into parse, http and date, and Chinese, which has no spaces, into every pair."""
    if is_cjk(word):
        return ["".join(pair) for pair in pairwise(word)] or [word]
    return [part.casefold() for part in _PART.findall(unicodedata.normalize("NFKC", word))]


def parts_in(text: str) -> list[str]:
    return [piece for word in WORD.findall(text) for piece in parts(word)]


@lru_cache(maxsize=200_000)
def _stem_term(word: str) -> int:
    return term(stem(word))


@lru_cache(maxsize=200_000)
def terms_of(word: str) -> tuple[int, ...]:
    pieces = parts(word)
    if is_cjk(word):
        return tuple(map(term, {*pieces, *word}))
    return tuple(map(_stem_term, [*pieces, "".join(pieces)] if len(pieces) > 1 else pieces))


def words_in(text: str) -> list[str]:
    return (_ASCII_WORD if text.isascii() else WORD).findall(text)


def terms_in(text: str) -> Iterator[int]:
    return chain.from_iterable(map(terms_of, words_in(text)))


def name_term(name: str) -> int:
    """The number for a name as it is defined, which no word of the text can equal."""
    return term(f"={name}")


def import_term(name: str) -> int:
    return term(f"/{name}")
