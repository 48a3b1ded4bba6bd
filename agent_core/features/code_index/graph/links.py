"""The graph itself. Its edges are worked out as they are asked for, so an edit costs only the reading of one file."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import networkx as nx

from jace.agent_core.events.graph import Confidence, Edge, Symbol
from jace.agent_core.features.code_index.graph import facts as step
from jace.agent_core.features.code_index.graph.facts import TYPES, Use
from jace.agent_core.features.code_index.graph.languages.modules import ANYTHING, FOREIGN, PACKAGE, UNBOUND, Value
from jace.agent_core.features.code_index.graph.names import Names
from jace.agent_core.features.code_index.graph.relations import Way
from jace.agent_core.features.code_index.graph.symbols import Symbols, is_test

Site = tuple[str, Use]
_MOST_NAMESAKES = 1000
"""A name that more symbols have says nothing, and each of its uses would be compared with them all."""
_MOST_FILES_LINKED = 4000
_BUILT_IN = re.compile(r"(\W|\b(u?int\d*|float\d+|string|bool|byte|rune|error|any|map)\b)*")


class Links:
    def __init__(self, names: Names, max_guesses: int) -> None:
        self.names, self.symbols, self._files = names, Symbols(names), names.files
        self.graph: nx.MultiDiGraph[Symbol, Any, Any] = nx.MultiDiGraph()
        self.doubts: dict[Site, list[Symbol]] = {}
        """What each use may mean, where that is not certain. Too many of these get no edges."""
        self._max_guesses = max_guesses
        self._done: set[tuple[str, ...]] = set()
        self._guesses: dict[tuple[str, str, bool], list[Value]] = {}
        self._doubted: dict[tuple[Symbol, bool], list[Site]] = defaultdict(list)

    def edges(self, symbol: Symbol, way: Way) -> list[Edge]:
        relation, outward = way
        self._reach(symbol, way)
        return [edge for edge in self.linked(symbol, outward) if edge.relation == relation]

    def linked(self, symbol: Symbol, outward: bool) -> list[Edge]:
        """Those of its edges that have been worked out so far."""
        others = (self.graph.succ if outward else self.graph.pred).get(symbol, {})
        return [data["edge"] for parallel in others.values() for data in parallel.values()]

    def doubtful(self, symbol: Symbol, way: Way) -> list[Site]:
        self._reach(symbol, way)
        sites = self._doubted[symbol, way[1]]
        return [site for site in sites if site in self.doubts and site[1].relation == way[0]]

    def is_linked(self, site: Site, target: Symbol) -> bool:
        return bool(self.graph.has_edge(self._source(site), target, _key(site)))

    def settle(self, site: Site, targets: list[Symbol]) -> None:
        """Replace a guess by what is now known."""
        for guess in self.doubts.pop(site):
            if self.is_linked(site, guess):
                self.graph.remove_edge(self._source(site), guess, _key(site))
        self._add_uses(site, targets, len(targets) == 1)

    def link_sample(self) -> None:
        """Link enough to tell what is used most: all files, or in a huge project an even sample, sources first."""
        tests = {path for path in self._files if is_test(self.symbols.of(Value(path)))}
        room = _MOST_FILES_LINKED
        for paths in (sorted(self._files.keys() - tests), sorted(tests)):
            for path in paths[:: -(-len(paths) // room) or 1] if room else ():
                room -= 1
                self._link(path, self._files[path].uses, ("calls", "extends", "implements", "imports"))

    def outside(self, name: str) -> list[Symbol]:
        """Bases and modules from outside the project that are so named."""
        last = name.replace("::", ".").rpartition(".")[2]
        for path in self._files:
            self._link(path, (last, "default"), ("extends", "implements", "imports"))
        return [each for each in self.graph if not each.path and name in (each.name, each.name.rpartition(".")[2])]

    def dangling(self, removed: Symbol) -> list[Edge]:
        """The calls of that name which lead nowhere, now that it is gone."""
        name = removed.local.rpartition(".")[2]
        return [
            _edge(self._source((path, use)), "calls", removed, path, use.line, False)
            for path, facts in self._files.items()
            for use in facts.uses.get(name, ())
            if use.relation == "calls" and not use.bare
            if all(each.scope < PACKAGE for each in self._meanings(path, use))
            if "." not in removed.local or FOREIGN not in self._meanings(path, use)
        ]

    def _reach(self, symbol: Symbol, way: Way) -> None:
        relation, outward = way
        parts = self.symbols.parts(symbol)
        added = [each for part in parts if symbol.kind in TYPES for each in self.names.attached(part)]
        paths = dict.fromkeys(part.path for part in (*parts, *added))
        if relation == "contains":
            for path in paths:
                self._link_contents(path)
        elif outward or (relation == "imports" and symbol.kind == "file"):
            for path in paths if outward else self._files:
                self._link(path, self._files[path].uses, (relation,))
        else:
            words = self._other_names(symbol.short.rpartition(".")[2])
            for path, facts in self._files.items():
                self._link(path, words & facts.uses.keys(), (relation,))
        if relation == "implements" and symbol.kind in TYPES and symbol.path.endswith(".go") and self._first("go"):
            for kind, interface, sure in satisfactions(self.names):
                source = self.symbols.of(kind)
                self._add(source, "implements", self.symbols.of(interface), source, sure)

    def _first(self, *key: str) -> bool:
        if key in self._done:
            return False
        self._done.add(key)
        return True

    def _other_names(self, name: str) -> set[str]:
        return {name} | (nx.descendants(self._renames, name) if name in self._renames else set())

    @cached_property
    def _renames(self) -> "nx.DiGraph[str]":
        pairs = ((old, new) for facts in self._files.values() for old, news in facts.renames.items() for new in news)
        return nx.DiGraph(set(pairs))

    def _link_contents(self, path: str) -> None:
        for values in self.symbols.in_file(path).values() if self._first(path) else ():
            scope, symbol = self.names.scope(values[0]), self.symbols.of(values[0])
            holder = self.symbols.holder(values[0])
            owner = self.symbols.parts(holder)[0]
            defined_elsewhere = scope.declared and scope.name in {
                self.names.scope(p).name for p in self.names.attached(owner)
            }
            if scope.kind != "impl" and not defined_elsewhere:
                self._add(holder, "contains", symbol, symbol, True)
                if holder.path != path:
                    self._add(self.symbols.of(Value(path)), "contains", symbol, symbol, True)

    def _link(self, path: str, words: Iterable[str], relations: tuple[str, ...]) -> None:
        for word in words:
            uses = self._files[path].uses.get(word, ())
            wanted = [
                each for each in {use.relation for use in uses} if each in relations and self._first(path, word, each)
            ]
            for use in uses:
                if use.relation in wanted and (not use.bare or word in self.symbols.properties):
                    self._link_use((path, use), word)

    def _link_use(self, site: Site, word: str) -> None:
        path, use = site
        try:
            values = self._meanings(path, use)
        except RecursionError:  # A chain of hundreds of aliases or bases.
            values = [ANYTHING]
        known = [value for value in values if self._can_be(use, value)]
        if use.relation != "calls" and values == [FOREIGN]:
            self._add_outside(site)
        if use.relation != "imports" and not known and (UNBOUND in values or (ANYTHING in values and use.ref[1:])):
            guesses = self._guess(path, use, word)
            targets, sure = list(dict.fromkeys(map(self.symbols.of, guesses))), False
            shown = targets if len(targets) <= self._max_guesses else self._close_by(path, targets)
        else:
            shown = targets = list(dict.fromkeys(map(self.symbols.of, known)))
            is_package = use.relation == "imports" and all(value.scope == 0 for value in known) and path.endswith(".go")
            sure = (
                len(known) == len(values) and all(value.sure for value in known) and (len(targets) == 1 or is_package)
            )
        self._add_uses(site, shown, sure)
        if targets and not sure:
            self.doubts[site] = targets
            for key in ((self._source(site), True), *((target, False) for target in targets)):
                self._doubted[key].append(site)

    def _meanings(self, path: str, use: Use) -> list[Value]:
        values = self.names.evaluate(path, use.scope, use.ref, use.at)
        if use.relation == "imports":
            spaces = self.names.spaces if path.endswith(".go") else {}
            files = [each.doubted(not v.sure) for v in values if v.scope == PACKAGE for each in spaces.get(v.path, ())]
            return [each for each in files if not each.path.endswith("_test.go")] or values
        values = [each for value in values for each in self.names.callable(value)]
        if use.relation == "calls":
            values = [v for v in values if v.scope <= 0 or self.names.scope(v).kind != "module"]
            return self._taking(values, use.arguments) or [value.doubted() for value in values]
        return [value for value in values if value[:2] != (path, use.source)]

    def _can_be(self, use: Use, value: Value) -> bool:
        if value.scope <= 0 or value.instance:
            return value.scope == 0 and use.relation == "imports"
        scope = self.names.scope(value)
        if use.bare:
            return bool(scope.accessor) and scope.name == step.word(use.ref)
        # In Go, to call a type is only to convert a value.
        converts = use.relation == "calls" and value.path.endswith(".go") and scope.kind in TYPES
        return bool(scope.symbol) and not converts

    def _taking(self, values: list[Value], arguments: int) -> list[Value]:
        def takes(value: Value) -> bool:
            scope = self.names.scope(value)
            return scope.kind != "function" or scope.arity[0] <= arguments <= scope.arity[1]

        return [value for value in values if arguments < 0 or value.scope <= 0 or takes(value)]

    def _guess(self, path: str, use: Use, word: str) -> list[Value]:
        language = self._files[path].language
        methods = use.relation == "calls" and bool(use.ref[1:])
        if (key := (word, language, methods)) not in self._guesses:
            found = self.symbols.guesses(*key)
            found = found if len(found) <= _MOST_NAMESAKES else []
            self._guesses[key] = [each for each in found if not self.names.scope(each).declared] or found
        found = [each for each in self._taking(self._guesses[key], use.arguments) if self._can_be(use, each)]
        found = [each for each in found if use.relation == "calls" or each[:2] != (path, use.source)]
        in_test = is_test(self._source((path, use)))
        return [each for each in found if each.path == path or self._is_open(each, in_test)]

    def _is_open(self, value: Value, to_tests: bool) -> bool:
        """Whether another file is likely to use it."""
        scope, scopes = self.names.scope(value), self._files[value.path].scopes
        hidden = scope.name in scopes[scope.parent].private
        return not hidden and (to_tests or not is_test(self.symbols.of(value)))

    def _close_by(self, path: str, targets: list[Symbol]) -> list[Symbol]:
        """Of too many guesses, those whose class the file has a name for."""
        facts = self._files[path]
        near = [each for each in targets if each.path == path or each.local.partition(".")[0] in facts.scopes[0].names]
        return near if len(near) <= self._max_guesses else []

    def _source(self, site: Site) -> Symbol:
        return self.symbols.of(Value(site[0], site[1].source))

    def _add_uses(self, site: Site, targets: list[Symbol], sure: bool) -> None:
        path, use = site
        if use.relation == "imports" and self.names.rules(path).imports_symbols:
            targets = [*targets, *(self.symbols.of(Value(each.path)) for each in targets if each.path)]
        source = self._source(site)
        for target in targets:
            if use.relation != "imports" or target.path != path:
                self.graph.add_edge(
                    source, target, _key(site), edge=_edge(source, use.relation, target, path, use.line, sure)
                )

    def _add_outside(self, site: Site) -> None:
        path, use = site
        names_module = len(use.ref) == 1 or self.names.rules(path).imports_symbols
        if (use.relation != "imports" or names_module) and not use.ref[0].startswith(step.SCOPE):
            name = ".".join(use.ref).removeprefix(step.MODULE).removesuffix(step.CALL).strip("<>")
            self._add_uses(site, [Symbol(name=name, kind="external")], True)

    def _add(self, source: Symbol, relation: str, target: Symbol, place: Symbol, sure: bool) -> None:
        self.graph.add_edge(
            source, target, relation, edge=_edge(source, relation, target, place.path, place.line, sure)
        )


def _edge(source: Symbol, relation: str, target: Symbol, path: str, line: int, sure: bool) -> Edge:
    confidence: Confidence = "exact" if sure else "guessed"
    return Edge(source=source, relation=relation, target=target, path=path, line=line, confidence=confidence)


def _key(site: Site) -> tuple[object, ...]:
    return site[0], site[1].relation, site[1].line, site[1].column


def satisfactions(names: Names) -> Iterator[tuple[Value, Value, bool]]:
    """A type, an interface, and whether it is certain: across packages, types of the same name may differ."""
    types = [
        Value(path, index)
        for path, facts in names.files.items()
        for index, scope in enumerate(facts.scopes if facts.language == "go" else ())
        if scope.kind in TYPES
    ]
    interfaces = {each for each in types if names.scope(each).kind == "interface"}
    having: dict[tuple[str, str], set[Value]] = defaultdict(set)
    for kind in set(types) - interfaces:
        for method in _methods(names, kind, set()).items():
            having[method].add(kind)
    for interface in sorted(interfaces):
        wanted = _methods(names, interface, seen := set[Value]())
        whole = all(each.scope > 0 for each in seen)
        for kind in sorted(set.intersection(*(having[method] for method in wanted.items()))) if wanted else ():
            together = len({names.files[each.path].scopes[0].space for each in (kind, interface)}) == 1
            if together or all(name[0].isupper() for name in wanted):
                plain = all(_BUILT_IN.fullmatch(shape) for shape in wanted.values())
                yield kind, interface, whole and (together or plain)


def _methods(names: Names, kind: Value, seen: set[Value]) -> dict[str, str]:
    """The shapes of a type's methods by name, with those of what it embeds."""
    fresh = kind not in seen
    seen.add(kind)
    if kind.scope <= 0 or not fresh:
        return {}
    methods = {name: shape for base in names.bases(kind) for name, shape in _methods(names, base, seen).items()}
    own = [scope for scope in names.files[kind.path].scopes if scope.parent == kind.scope and scope.kind == "function"]
    return methods | {scope.name: scope.shape for scope in (*own, *map(names.scope, names.attached(kind)))}
