"""Follows the graph's edges from a symbol: its neighbours, its callers and its tests."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence

from jace.agent_core.events.graph import Branch, Edge, Impact, Neighbours, Symbol
from jace.agent_core.features.code_index.graph.confirm import Confirmer
from jace.agent_core.features.code_index.graph.facts import TYPES
from jace.agent_core.features.code_index.graph.links import Links
from jace.agent_core.features.code_index.graph.relations import HEADINGS, Way
from jace.agent_core.features.code_index.graph.symbols import is_test
from jace.agent_core.features.code_index.settings import GraphSettings
from jace.agent_core.text.language import Message

_CALLERS: Way = ("calls", False)


class Walk:
    """The traversal of the graph for one question, within the limits on time and size."""

    def __init__(self, links: Links, confirmer: Confirmer, settings: GraphSettings) -> None:
        self._links, self._confirmer, self._settings = links, confirmer, settings
        self._seconds = settings.confirm_seconds
        self._room = settings.max_edges
        self.cut_short = False

    def neighbours(self, symbol: Symbol, ways: Sequence[Way], depth: int, say: Callable[[object], str]) -> Neighbours:
        groups = {HEADINGS[way]: branches for way in ways if (branches := self._tree(symbol, way, depth))}
        notes = []
        if _CALLERS in ways:
            sites = self._links.doubtful(symbol, _CALLERS)
            if unlinked := sum(not self._links.is_linked(site, symbol) for site in sites):
                notes.append(
                    Message(
                        "Not listed: {calls} of that name that could mean many symbols.",
                        calls=Message.plural("{n} call", "{n} calls", unlinked),
                    )
                )
            notes += [
                Message("Calls of {name}, which it overrides, may reach it.", name=base.name)
                for base in self._overridden(symbol)
            ]
        return Neighbours(symbol=symbol, groups=groups, notes=tuple(map(say, notes)))

    def impact(self, symbol: Symbol, removed: bool) -> Impact:
        """A symbol's callers and tests. Its tests call it directly, or through a few certain calls."""
        if removed:
            users = _branches(self._links.dangling(symbol), outward=False)
        else:
            users = [branch for each in (symbol, *self._overridden(symbol)) for branch in self._step(each, _CALLERS)]
        level, seen = users, {symbol}
        tests: dict[Symbol, Branch] = {}
        for remaining in reversed(range(self._settings.test_depth)):
            tests = {each.symbol: each for each in level if is_test(each.symbol)} | tests
            through = [each.symbol for each in level if not each.guessed and each.symbol not in seen and remaining]
            seen.update(through)
            level = [branch for each in through for branch in self._step(each, _CALLERS, False) if not branch.guessed]
        ordered = sorted(tests.values(), key=lambda each: (each not in users, each.guessed))
        callers = tuple(each for each in users if not is_test(each.symbol))
        return Impact(symbol=symbol, removed=removed, callers=callers, tests=tuple(ordered))

    def _tree(self, start: Symbol, way: Way, depth: int) -> tuple[Branch, ...]:
        """Follow edges level by level, so that each symbol is followed once, where it is nearest."""
        steps = {start: self._step(start, way)}
        parents: dict[Symbol, Symbol] = {}
        level = [start]
        for _ in range(depth - 1):
            reached = [(symbol, branch.symbol) for symbol in level for branch in steps[symbol]]
            level = []
            for parent, symbol in reached:
                self.cut_short |= self._room <= 0
                if symbol not in steps and symbol.path and self._room > 0:
                    steps[symbol], parents[symbol] = self._step(symbol, way), parent
                    self._room -= len(steps[symbol])
                    level.append(symbol)

        def grown(symbol: Symbol) -> tuple[Branch, ...]:
            return tuple(
                Branch(symbol=each.symbol, edges=each.edges, further=grown(each.symbol))
                if parents.get(each.symbol) == symbol
                else each
                for each in steps[symbol]
            )

        return grown(start)

    def _step(self, symbol: Symbol, way: Way, confirm: bool = True) -> list[Branch]:
        made = self._links.symbols.class_made_by(symbol) if way == _CALLERS else None
        symbols = [symbol, made] if made else [symbol]
        for each in symbols if confirm else ():
            self._confirm(each, way)
        return _branches([edge for each in symbols for edge in self._links.edges(each, way)], outward=way[1])

    def _confirm(self, symbol: Symbol, way: Way) -> None:
        sites = self._links.doubtful(symbol, way) if symbol.path.endswith(".py") and way[0] != "imports" else []
        for site in sorted(sites, key=lambda site: not self._links.is_linked(site, symbol)):
            if self._seconds > 0 and site not in self._confirmer.asked:
                began = time.process_time()
                self._confirmer.confirm(site)
                self._seconds -= time.process_time() - began

    def _overridden(self, symbol: Symbol) -> list[Symbol]:
        names, symbols = self._links.names, self._links.symbols
        if symbol.kind != "function" or symbols.class_made_by(symbol):
            return []
        holder, name = symbols.holder(symbols.parts(symbol)[0]), symbol.local.rpartition(".")[2]
        if holder.kind not in TYPES:
            return []
        bases = [edge.target for way in ("extends", "implements") for edge in self._links.edges(holder, (way, True))]
        parts = [part for base in bases for part in symbols.parts(base)[:1]]
        found = [each for part in parts for key in (name, f"{name}()") for each in names.member(part, key)]
        return list(dict.fromkeys(symbols.of(each) for each in found if each.scope > 0 and not each.instance))


def _branches(edges: list[Edge], outward: bool) -> list[Branch]:
    """Group edges into branches: the certain ones first, and tests after other code."""
    places: dict[Symbol, dict[tuple[str, int], Edge]] = defaultdict(dict)
    for edge in sorted(edges, key=lambda edge: (edge.line, edge.confidence)):
        places[edge.target if outward else edge.source].setdefault((edge.path, edge.line), edge)
    branches = [Branch(symbol=other, edges=tuple(each.values())) for other, each in places.items()]
    return sorted(branches, key=lambda b: (b.guessed, is_test(b.symbol), b.edges[0].path, b.edges[0].line))
