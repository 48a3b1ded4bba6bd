"""Answers questions from the graph: follows edges from a symbol, and outlines files by how much symbols are used."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence

from jace.agent_core.events.graph import Branch, Edge, Impact, Neighbours, Symbol
from jace.agent_core.features.code_index.graph.confirm import Confirmer
from jace.agent_core.features.code_index.graph.facts import TYPES
from jace.agent_core.features.code_index.graph.links import Links
from jace.agent_core.features.code_index.graph.relations import HEADINGS, Way
from jace.agent_core.features.code_index.graph.symbols import is_test
from jace.agent_core.features.code_index.settings import GraphSettings
from jace.agent_core.llm.tokens import estimate
from jace.agent_core.text import count

_CALLERS: Way = ("calls", False)
_GUESS, _OWN_FILE, _TEST = 0.05, 0.2, 0.2
"""How much less a use counts that is guessed, in the symbol's own file, or in a test."""


class Walk:
    """The traversal of the graph for one question, within the limits on time and size."""

    def __init__(self, links: Links, confirmer: Confirmer, settings: GraphSettings) -> None:
        self._links, self._confirmer, self._settings = links, confirmer, settings
        self._seconds = settings.confirm_seconds
        self._room = settings.max_edges
        self.cut_short = False

    def neighbours(self, symbol: Symbol, ways: Sequence[Way], depth: int) -> Neighbours:
        groups = {HEADINGS[way]: branches for way in ways if (branches := self._tree(symbol, way, depth))}
        notes = []
        if _CALLERS in ways:
            sites = self._links.doubtful(symbol, _CALLERS)
            if unlinked := sum(not self._links.is_linked(site, symbol) for site in sites):
                notes.append(f"Not listed: {count(unlinked, 'call')} of that name that could mean many symbols.")
            notes += [f"Calls of {base.name}, which it overrides, may reach it." for base in self._overridden(symbol)]
        return Neighbours(symbol=symbol, groups=groups, notes=tuple(notes))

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


def outline(links: Links, paths: Sequence[str], tokens: int) -> str:
    symbols, names = links.symbols, links.names
    holders: dict[Symbol, Symbol | None] = {}
    for path in paths:
        for value, *_ in symbols.in_file(path).values():
            symbol, holder = symbols.of(value), symbols.holder(value)
            if names.scope(value).kind != "impl" and holder.kind != "function" and not names.scope(value).space:
                holders[symbol] = holder if holder.kind in TYPES and holder.path == path else None
    if sum(estimate(f"{symbol.path}{_line(symbol, holders)}\n") for symbol in holders) > tokens:
        links.link_all()
    ranks = {symbol: _rank(links, symbol) for symbol in holders}
    shown: set[Symbol] = set()
    opened: Counter[str] = Counter()
    left = tokens - estimate(_ending(len(holders)))
    for symbol in sorted(holders, key=lambda each: (-ranks[each], is_test(each), each.local.count("."))):
        chain = [symbol]
        while (outer := holders.get(chain[-1])) and outer not in chain:
            chain.append(outer)
        lines = [_line(each, holders) for each in chain if each not in shown] + (
            [] if opened[symbol.path] else [symbol.path]
        )
        if (cost := sum(estimate(f"{line}\n") for line in lines)) <= left:
            left -= cost
            shown.update(chain)
            opened[symbol.path] += 1
    by_file: dict[str, list[str]] = {path: [path] for path in opened}
    for symbol in sorted(shown, key=lambda each: (each.line, each.local)):
        by_file[symbol.path].append(_line(symbol, holders))
    lines = [line for each in by_file.values() for line in each]
    missing = len(holders.keys() - shown)
    return "\n".join([*lines, _ending(missing)] if missing else lines) or "It defines no class or function."


def _rank(links: Links, symbol: Symbol) -> float:
    """How much a symbol is used. Each file that uses it counts once."""
    votes: dict[str, float] = {}
    for edge in links.linked(symbol, outward=False):
        if edge.relation != "contains":
            factors = (
                (edge.confidence == "guessed", _GUESS),
                (edge.path == symbol.path, _OWN_FILE),
                (is_test(edge.source), _TEST),
            )
            vote = min((factor for applies, factor in factors if applies), default=1)
            votes[edge.path] = max(vote, votes.get(edge.path, 0))
    return sum(votes.values())


def _line(symbol: Symbol, holders: dict[Symbol, Symbol | None]) -> str:
    return f"{'  ' if holders.get(symbol) else ''} {symbol.line}: {symbol.signature}"


def _ending(missing: int) -> str:
    return f"… {count(missing, 'less used symbol')} left out. Name a path, or give more tokens."
