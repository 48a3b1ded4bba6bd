"""Ranks names and paths by how well they match a few typed letters."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

_LOOSE_CANDIDATES = 500


class Candidates:
    """Texts to search. Among equal matches their order holds, so a search can stop as soon as it has enough."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.texts = list(texts)
        self._paths = [text.lower() for text in self.texts]
        self._names = [path[path.rfind("/", 0, -1) + 1 :] for path in self._paths]

    def best(self, query: str, limit: int) -> list[str]:
        found: dict[int, None] = {}
        for index in self._matches(query.lower()):
            found[index] = None
            if len(found) == limit:
                break
        return [self.texts[index] for index in found]

    def _matches(self, query: str) -> Iterator[int]:
        # Loops in Python, not one regex over everything, which would keep the screen's thread waiting for the GIL.
        fields = [self._paths] if "/" in query else [self._names, self._paths]
        yield from (index for index, text in enumerate(fields[0]) if text.startswith(query))
        for texts in fields:
            yield from (index for index, text in enumerate(texts) if query in text)
        letters = query.replace(" ", "")
        in_order = re.compile("".join(f"[^{letter}]*+{letter}" for letter in map(re.escape, letters))).match
        for texts in fields:
            loose = islice(((index, text) for index, text in enumerate(texts) if in_order(text)), _LOOSE_CANDIDATES)
            yield from (index for index, _ in sorted(loose, key=lambda match: _scatter(letters, match[1])))


def _scatter(letters: str, text: str) -> int:
    """How many letters neither follow the one before nor start a word."""
    jumps, at = 0, 0
    for letter in letters:
        found = text.index(letter, at)
        jumps += found != at and text[found - 1].isalnum()
        at = found + 1
    return jumps
