"""Reads a query: its terms, other words for each, and the names that it may be asking for."""

import re
from functools import cache
from importlib.resources import files
from itertools import pairwise

from msgspec import Struct

from jace.agent_core.text.terms import WORD, is_cjk, parts, stem, term, terms_of, words_in

_FILLER = re.compile(
    r"an?|and|are|as|at|be|by|can|do|does|for|from|ha[sv]e?|how|i|if|in|into|is|it|its|of|on|or|so|that|the|their"
    r"|them|then|there|they|this|to|was|we|what|when|where|which|who|why|with|s|should|happens?|works?|our|my|code"
)
_CHINESE_FILLER = re.compile("在哪里|在哪儿|在哪|哪里|怎么样|怎么|怎样|如何|是什么|为什么|什么|的代码|请问")
_NAME = re.compile(r"[^\W\d]\w*(?:(?:\.|::|->|#)[^\W\d]\w*)*", re.ASCII)
_MOST_WORDS = 64


class QueryTerm(Struct, frozen=True):
    term: int
    related: tuple[int, ...] = ()
    shortened: tuple[int, ...] = ()
    """Its beginnings, as code has `auth` for authentication."""
    spelling: str = ""
    compound: bool = False
    """Whether it is several words run together, as code may have them."""
    english: dict[str, float] = {}
    """For a Chinese word, the stems of its translations, each with how sure it is, up to 1."""


class Query(Struct, frozen=True):
    text: str
    words: tuple[str, ...]
    ideas: tuple[QueryTerm, ...]
    names: tuple[str, ...]
    """Those of its words that are written like identifiers."""
    is_name: bool

    def matches(self, text: str) -> set[str]:
        """The words of a text that answer it. Of CJK, only the characters that do."""
        wanted = {idea.term for idea in self.ideas} | {term(word) for idea in self.ideas for word in idea.english}
        words = {word for word in set(words_in(text)) if not wanted.isdisjoint(terms_of(word))}
        pieces = {idea.spelling for idea in self.ideas if is_cjk(idea.spelling) and idea.spelling in text}
        return {word for word in words if not is_cjk(word)} | pieces


def read_query(text: str) -> Query:
    words = (WORD.findall(_CHINESE_FILLER.sub(" ", text)) or WORD.findall(text))[:_MOST_WORDS]
    split = [parts(word) for word in words]
    pieces = [piece for word in split for piece in word][: 2 * _MOST_WORDS]
    telling = telling_words(pieces) or pieces
    # A Chinese word may be longer than a pair.
    telling += [word for word in related_words() if len(word) > 2 and is_cjk(word) and word in text]
    joined = ["".join(word) for word in [*split, *pairwise(pieces)] if len(word) > 1 and not any(map(is_cjk, word))]
    ideas = {stem(word): _idea(word) for word in telling}
    for word in joined:
        ideas.setdefault(stem(word), QueryTerm(term(stem(word)), spelling=word, compound=True))
    is_name = _NAME.fullmatch(text.strip().removesuffix("()")) is not None
    names = [name for name in _NAME.findall(text)[:_MOST_WORDS] if is_name or re.search(r"[A-Z_.:]", name)]
    names = [".".join(re.split(r"\W+", name)[-2:]) for name in names if is_name or not _FILLER.fullmatch(name.lower())]
    return Query(text, tuple(words), tuple(ideas.values()), tuple(names), is_name)


def telling_words(words: list[str]) -> list[str]:
    return [word for word in words if not _FILLER.fullmatch(word)]


def _idea(word: str) -> QueryTerm:
    root = stem(word)
    related = related_words().get(root, set()) - {root}
    shortened = {stem(word[:length]) for length in range(3, min(len(word) - 2, 9))} - {root} - related
    return QueryTerm(term(root), tuple(map(term, sorted(related))), tuple(map(term, sorted(shortened))), root)


@cache
def related_words() -> dict[str, set[str]]:
    """For each stem of the glossary, those of all its groups."""
    related: dict[str, set[str]] = {}
    for line in (files(__package__) / "related.txt").read_text("utf-8").splitlines()[1:]:
        group = set(map(stem, line.split()))
        for word in group:
            related.setdefault(word, set()).update(group)
    return related
