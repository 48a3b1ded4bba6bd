"""Ranks chunks: BM25F over each chunk and its file, plus vectors, then re-ranked by what the file and chunk are."""

from dataclasses import dataclass

import numpy as np

from jace.agent_core.features.code_index.search.corpus import WHOLE, Corpus, Field, Numbers, Scores
from jace.agent_core.text.query import Query, QueryTerm
from jace.agent_core.text.terms import is_chinese, name_term, term
from jace.agent_core.workspace.roles import Role, roles_asked_for

_CANDIDATES = 1000
_MOST_BY_PATH = 1.0


@dataclass(frozen=True)
class Weights:
    """The ranking's constants, tuned together. benchmarks/search_quality.py shows what a change does."""

    # What one occurrence counts for, where one in the body is 1. A comment's is added to that.
    prose: float = 0.4
    name: float = 2.5
    scope: float = 1.0
    file: float = 3.0
    folder: float = 2.0
    # What another spelling of a query's word counts for.
    related: float = 0.2
    shortened: float = 0.12
    like: float = 0.2
    english: float = 0.35
    compound: float = 0.3
    # The same in a path, where words are few and well chosen.
    like_in_path: float = 0.7
    english_in_path: float = 1.0
    # What a pair of Chinese characters counts for if it is no word of the query, as where two words meet.
    not_a_word: float = 0.1
    # BM25's k1 and b, for chunks and for files, and a power that flattens its rarity.
    saturation: float = 1.5
    length: float = 0.6
    file_saturation: float = 8.0
    file_length: float = 0.5
    rarity: float = 0.4
    # What is added to a chunk's own score, which is at most 1.
    whole_file: float = 0.85
    asked_name: float = 4.5
    mentioned_name: float = 0.25
    meaning: float = 0.33
    # What a word in the path adds to the logarithm of the score: in the file's name, more as its share of that name
    # and the earlier it is in the query, or in a folder's. A long name takes some away.
    file_name: float = 0.15
    file_name_share: float = 0.3
    file_name_early: float = 0.2
    folder_name: float = 0.2
    name_length: float = 0.1
    # What the sum is multiplied by: powers of the file's size and importers, its role, and each earlier hit in it.
    size: float = 0.03
    importers: float = 0.02
    aside: float = 0.5
    document: float = 0.6
    repeat: float = 0.6


WEIGHTS = Weights()


def rank(
    corpus: Corpus, query: Query, by_words: Scores, similarity: Scores | None, most: int, weights: Weights = WEIGHTS
) -> list[tuple[int, float]]:
    """Chunks with their scores, best first."""
    if not len(corpus):
        return []
    scores = by_words.copy()
    if similarity is not None:
        scores += weights.meaning * _by_meaning(similarity)
    for name in query.names:
        chunks, _, importance = corpus.postings(name_term(name))
        scores[chunks] += importance / WHOLE * (weights.asked_name if query.is_name else weights.mentioned_name)
    scores *= _file_weights(corpus, query, weights)[corpus.file_of]
    best, count = np.flatnonzero(scores > 0), max(most, _CANDIDATES)
    if len(best) > count:
        best = best[np.argpartition(-scores[best], count - 1)[:count]]
    best = best[np.lexsort((best, -scores[best]))]
    lowered = scores[best] * weights.repeat ** _earlier(corpus.file_of[best])
    order = np.argsort(-lowered, kind="stable")[:most]
    return list(zip(best[order].tolist(), lowered[order].tolist(), strict=True))


def _earlier(files: Numbers) -> Numbers:
    """For each item, how many before it are the same."""
    order = np.argsort(files, kind="stable")
    grouped, earlier = files[order], np.empty_like(files)
    earlier[order] = np.arange(len(files)) - grouped.searchsorted(grouped)
    return earlier


def word_scores(corpus: Corpus, query: Query, weights: Weights = WEIGHTS) -> Scores:
    """How well each chunk's words, and those of its file, fit the query."""
    if not len(corpus):
        return np.zeros(0)
    lengths, file_lengths = _lengths(corpus.sizes, weights.length), _lengths(corpus.file_sizes, weights.file_length)
    files, file_of = len(corpus.entries), corpus.file_of
    by_chunk, by_file, possible = np.zeros(len(corpus)), np.zeros(files), 0.0
    by_path = -weights.name_length * np.log(corpus.name_lengths)
    for place, idea in enumerate(query.ideas):
        found = _Occurrences(corpus, idea, weights)
        text = {Field.BODY: 1, Field.PROSE: weights.prose}
        in_file = found.by_file({**text, Field.NAME: weights.name})
        in_path = found.by_file({Field.FILE: weights.file, Field.FOLDER: weights.folder})
        having = np.minimum(in_file + in_path, 1).sum()
        rarity = np.log(1 + (files - having + 0.5) / (having + 0.5)) ** weights.rarity
        share = weights.not_a_word if is_chinese(idea.spelling) and not idea.english else 1
        rarity *= weights.compound if idea.compound else share
        if not idea.compound:
            # A word that no file has counts too, so that vectors weigh more where words fail.
            possible += rarity
        if not having:
            continue
        in_names = found.by_chunk({Field.NAME: weights.name, Field.SCOPE: weights.scope})
        in_chunk = found.by_chunk(text) / lengths + in_names + in_path[file_of]
        by_chunk += rarity * _saturated(in_chunk, weights.saturation)
        by_file += rarity * weights.whole_file * _saturated(in_file / file_lengths + in_path, weights.file_saturation)
        if not idea.compound:
            # English names its subject early, and Chinese does not.
            by_path += share * _path_lift(corpus, found, 0 if is_chinese(idea.spelling) else 1 / (1 + place), weights)
    scores: Scores = (by_chunk + by_file[file_of] * (by_chunk > 0)) / (possible or 1)
    return scores * np.exp(np.minimum(by_path, _MOST_BY_PATH))[file_of]


class _Occurrences:
    """Where a query's term occurs, in any of its spellings."""

    def __init__(self, corpus: Corpus, idea: QueryTerm, weights: Weights) -> None:
        self._corpus = corpus
        spellings = _spellings(corpus, idea, weights)
        chunks, fields, counts = zip(*map(corpus.postings, spellings), strict=True)
        self._chunks, self._fields = np.concatenate(chunks), np.concatenate(fields)
        in_text, self._in_path = np.repeat(list(spellings.values()), list(map(len, counts)), axis=0).T
        self._counts = np.concatenate(counts) * in_text

    def by_chunk(self, fields: dict[Field, float]) -> Scores:
        return self._sum(fields, self._chunks, len(self._corpus))

    def by_file(self, fields: dict[Field, float]) -> Scores:
        return self._sum(fields, self._corpus.file_of[self._chunks], len(self._corpus.entries))

    def in_path(self, field: Field) -> Scores:
        """For each file, how surely that part of its path has the term, up to 1."""
        there = self._fields == field
        files = self._corpus.file_of[self._chunks[there]]
        return np.minimum(np.bincount(files, self._in_path[there], len(self._corpus.entries)), 1.0)

    def _sum(self, fields: dict[Field, float], places: Numbers, length: int) -> Scores:
        worth = np.array([fields.get(field, 0.0) for field in Field])
        return np.bincount(places, self._counts * worth[self._fields], length).astype(np.float64, copy=False)


def _spellings(corpus: Corpus, idea: QueryTerm, weights: Weights) -> dict[int, tuple[float, float]]:
    """The terms that stand for it, with what each counts for in text and in a path."""
    forms = {idea.spelling: (1.0, 1.0)}
    forms |= {word: (sure * weights.english, sure * weights.english_in_path) for word, sure in idea.english.items()}
    found = [(each, (weights.shortened, weights.shortened)) for each in idea.shortened]
    found += [(each, (weights.related, weights.related)) for each in idea.related]
    for word, (in_text, in_path) in forms.items():
        found.append((term(word), (in_text, in_path)))
        like = () if idea.compound else corpus.words_like(word)
        found += [(term(other), (in_text * weights.like, in_path * weights.like_in_path)) for other in like]
    return dict(sorted(found, key=lambda spelling: spelling[1][1]))


def _path_lift(corpus: Corpus, found: _Occurrences, early: float, weights: Weights) -> Scores:
    """What one word adds for being in a path. Here it is rare if few files are named by it, however many use it."""
    files, named = len(corpus.entries), found.in_path(Field.FILE)
    rarity = np.log(1 + files / (named.sum() + 1)) / np.log(1 + files)
    worth = weights.file_name + weights.file_name_share / corpus.name_lengths + weights.file_name_early * early
    lift: Scores = named * rarity * worth + weights.folder_name * found.in_path(Field.FOLDER)
    return lift


def _lengths(sizes: Scores, strength: float) -> Scores:
    lengths: Scores = 1 - strength + strength * sizes / (sizes.mean() or 1)
    return lengths


def _saturated(counts: Scores, half: float) -> Scores:
    return counts / (counts + half)


def _by_meaning(similarity: Scores) -> Scores:
    """Scores from 0 for an average chunk to 1 for the nearest, since models differ in scale."""
    scores: Scores = (similarity / max(similarity.max(), 1e-3)).clip(min=0) ** 2
    return scores


def _file_weights(corpus: Corpus, query: Query, weights: Weights) -> Scores:
    """How likely each file is to be the answer, whatever its words."""
    roles = np.full(len(Role), weights.aside)
    roles[[Role.DOCUMENT, Role.DATA]] = weights.document
    roles[[Role.CODE, *roles_asked_for(query.text)]] = 1
    weight = (corpus.file_sizes + 1) ** weights.size * (corpus.importers + 1) ** weights.importers
    by_file: Scores = roles[corpus.roles] * weight
    return by_file
