"""How near each test is to a change, by the calls and imports that lead from the one to the other.

Names are matched and not resolved. That is quick, and a test too many costs less than one too few.
"""

import difflib
import heapq
import math
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cache

from jace.agent_core.features.code_index.graph.facts import MODULE, TYPES, Facts
from jace.agent_core.features.code_index.graph.languages.modules import joined

Place = tuple[str, int]
"""A file, and the index of a scope in it. 0 is the whole file."""

_CALL, _IMPORT, _CLASS, _FILE, _NAMESAKE = 0.6, 0.3, 0.3, 0.15, 3.0
"""What is left of a place's nearness for its caller, its importer, its class, its file and a test named after it."""
_TOPIC = 0.5
"""The nearness that is shared among the tests whose names have a word of a changed symbol's."""
_FAINTEST = 0.002
_MOST_USES = 10_000
"""How many uses are followed, the nearest first. It bounds the time that an answer takes."""
_IMPLICIT = re.compile(r"__\w+__|constructor")
"""Methods that run without being named."""
_DEFINED = re.compile(r"\b(?:def|class|function|func(?: \([^)]*\))?|const|fn) +(\w+)")
_TEST_MARK = re.compile(r"(?<![^/])test_|[._-](?:test|spec)(?=\.\w+$)")


class Reach:
    """An index of who uses each name and module. It is kept up to date one file at a time."""

    def __init__(self) -> None:
        self._files: dict[str, Facts] = {}
        self._users: dict[str, set[str]] = defaultdict(set)
        self._importers: dict[str, set[tuple[str, str]]] = defaultdict(set)
        """By the last part of a module's path, the files that import one so named, each with that path."""
        self._defined: Counter[str] = Counter()
        self._topics: dict[str, set[str]] = defaultdict(set)
        """By word, the files that have it in their own name or in that of a test."""
        self._importers_of = cache(self._find_importers)

    def update(self, files: Mapping[str, Facts]) -> None:
        self._importers_of.cache_clear()
        for path in [path for path, facts in self._files.items() if files.get(path) is not facts]:
            facts = self._files.pop(path)
            self._defined.subtract(scope.name for scope in facts.scopes if scope.symbol)
            for word in facts.uses:
                self._users[word].discard(path)
            for word in _topics(path, facts):
                self._topics[word].discard(path)
            for module in _imported(path, facts):
                self._importers[posixpath.basename(module)].discard((path, module))
        for path in files.keys() - self._files.keys():
            facts = self._files[path] = files[path]
            self._defined.update(scope.name for scope in facts.scopes if scope.symbol)
            for word in facts.uses:
                self._users[word].add(path)
            for word in _topics(path, facts):
                self._topics[word].add(path)
            for module in _imported(path, facts):
                self._importers[posixpath.basename(module)].add((path, module))

    def nearness(self, changes: Mapping[str, tuple[list[str], list[str]]], tests: Collection[str]) -> dict[str, float]:
        """For each of `tests` that the changes reach, how strongly.

        `changes` has two versions of each file's lines. The second is the one that its facts are of.
        """
        best: dict[Place, float] = {}
        for path, (old, new) in changes.items():
            for place, weight in self._changed(path, old, new):
                best[place] = max(weight, best.get(place, 0))
        waiting = sorted((-weight, place) for place, weight in best.items())
        scores: dict[str, float] = defaultdict(float)
        edited = [place for place, weight in best.items() if weight == 1 and place[1] and place[0] not in tests]
        changed = [self._files[path].scopes[index].symbol for path, index in edited]
        for word in sorted(_words(" ".join(changed))):
            for test in (about := [path for path in self._topics.get(word, ()) if path in tests]):
                scores[test] += _TOPIC / len(about)
        of_file: dict[str, float] = {}
        left = _MOST_USES
        while waiting and left > 0:
            negative, place = heapq.heappop(waiting)
            if (weight := -negative) < best[place]:
                continue
            of_file.setdefault(place[0], weight)
            reached: dict[str, list[float]] = defaultdict(list)
            for other, share in self._onward(place):
                left -= 1
                if other[0] in tests:
                    reached[other[0]].append(weight * share)
                elif weight * share > best.get(other, _FAINTEST):
                    best[other] = weight * share
                    heapq.heappush(waiting, (-weight * share, other))
            # What many tests use says little of each.
            for test, weights in reached.items():
                scores[test] += max(weights) ** 2 * (1 + math.log(len(weights))) / math.sqrt(len(reached))
        for test, path in _namesakes(tests, of_file):
            scores[test] += _NAMESAKE * of_file[path] ** 3
        for place, weight in best.items():
            if place[0] in tests:
                scores[place[0]] += weight
        return scores

    def _changed(self, path: str, old: list[str], new: list[str]) -> Iterator[tuple[Place, float]]:
        scopes = self._files.get(path, Facts()).scopes
        named = [(index, scope) for index, scope in enumerate(scopes) if scope.symbol]
        lines, removed = _difference(old, new)
        touched = {
            max((index for index, scope in named if scope.first_line <= line <= scope.last_line), default=0)
            for line in lines
        }
        yield from (((path, index), 1.0) for index in touched or [0])
        # What stands outside any function, such as a constant, may bear on all that stands beside it.
        for index, scope in named:
            if scope.parent in touched and scopes[scope.parent].kind != "function":
                yield (path, index), _CALL
        for name in set(_DEFINED.findall("\n".join(removed))) - {scope.name for _, scope in named}:
            yield from self._uses(name, path, ()) if not self._defined[name] else ()

    def _onward(self, place: Place) -> Iterator[tuple[Place, float]]:
        path, index = place
        if not index:
            yield from (((importer, 0), _IMPORT) for importer in self._importers_of(path))
            return
        scopes = self._files[path].scopes
        scope, outer = scopes[index], scopes[index].parent
        while outer and not scopes[outer].symbol:
            outer = scopes[outer].parent
        is_member, implicit = scopes[outer].kind in (*TYPES, "impl"), _IMPLICIT.fullmatch(scope.name)
        yield (path, outer), _FILE if not outer else _CLASS if is_member and not implicit else 0.9
        if not implicit and scopes[outer].kind != "function":
            yield from self._uses(scope.name, path, (scopes[outer].name,) if outer else scope.owner)

    def _uses(self, name: str, home: str, holders: tuple[str, ...]) -> Iterator[tuple[Place, float]]:
        """The uses of a name. Where others have it too, those count most whose file knows its class or module."""
        near, holder = {home, *self._importers_of(home)}, "".join(holders[:1])
        stranger = (0.5 if holder else 1) / max(1, self._defined[name])
        users = self._users.get(name, set())
        knowing = (users & near) | (users & self._users.get(holder, set()))
        for path in users if stranger * _CALL > 10 * _FAINTEST else knowing:
            certainty = 1 if path in knowing else stranger
            for use in self._files[path].uses[name]:
                yield (path, use.source), certainty * (_IMPORT if use.relation == "imports" else _CALL)

    def _find_importers(self, path: str) -> list[str]:
        module = _module(path)
        name = posixpath.basename(module)
        written = self._importers.get(name, ())
        found = [file for file, each in written if f"/{module}".endswith(f"/{each}") or each.endswith(f"/{module}")]
        if path.endswith(".py"):  # As in `from package import module`.
            found += [file for file in self._users.get(name, ()) if name in self._files[file].scopes[0].names]
        return sorted(set(found))


@cache
def _module(path: str) -> str:
    """A file as an import names it, with slashes."""
    if path.endswith(".go"):
        return posixpath.dirname(path)
    return re.sub(r"(?:(?:^|/)(?:__init__|index|mod))?(?:\.(?:pyi?|[cm]?[jt]sx?|rs|java))?$", "", path, count=1)


def _imported(path: str, facts: Facts) -> set[str]:
    found = set()
    for use in facts.uses.get("default", ()):
        if use.relation == "imports" and len(use.ref) == 1:
            written = use.ref[0].removeprefix(MODULE)
            if facts.language in ("python", "java"):
                dots = len(written) - len(written.lstrip("."))
                written = ("./" + "../" * (dots - 1) if dots else "") + written[dots:].replace(".", "/")
            found.add(_module(joined(path, "..", written) if written[:1] == "." else written.lstrip("@~#/")))
    return found


def _topics(path: str, facts: Facts) -> set[str]:
    tests = [scope.symbol for scope in facts.scopes if scope.symbol[:4] in ("test", "Test")]
    return _words(" ".join([posixpath.basename(path), *tests]))


def _words(names: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in set(re.findall(r"[A-Za-z][a-z]{3,}", names))}


def _namesakes(tests: Collection[str], files: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each test that is named after one of these files, or is in its Go package, with that file."""
    by_name = defaultdict(list)
    for path in files:
        by_name[posixpath.basename(_module(path)).lstrip("_")].append(path)
    for test in tests:
        for path in by_name.get(_subject(test), ())[:1]:
            yield test, path


@cache
def _subject(test: str) -> str:
    return posixpath.basename(_module(_TEST_MARK.sub("", test)))


def _difference(old: list[str], new: list[str]) -> tuple[set[int], list[str]]:
    """The numbers of the lines that are new or follow removed ones, and the lines that were removed."""
    same = _shared(old, new)
    tail = _shared(old[same:][::-1], new[same:][::-1])
    old, new = old[same : len(old) - tail], new[same : len(new) - tail]
    lines, removed = set[int](), list[str]()
    for what, begin, end, start, stop in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if what != "equal":
            lines.update([same + at + 1 for at in range(start, stop) if new[at].strip()] or [same + start])
            removed += old[begin:end]
    return lines, removed


def _shared(old: list[str], new: list[str]) -> int:
    """How many lines both begin with."""
    return next(
        (at for at, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), min(len(old), len(new))
    )
