"""An outline of some files that fits a number of tokens, with the most used symbols first."""

from collections import Counter
from collections.abc import Sequence

from jace.agent_core.events.graph import Symbol
from jace.agent_core.features.code_index.graph.facts import TYPES
from jace.agent_core.features.code_index.graph.links import Links
from jace.agent_core.features.code_index.graph.symbols import is_test
from jace.agent_core.llm.tokens import estimate
from jace.agent_core.text.language import Message, marked

_GUESS, _OWN_FILE, _TEST = 0.05, 0.2, 0.2
"""How much less a use counts that is guessed, in the symbol's own file, or in a test."""


def outline(links: Links, paths: Sequence[str], tokens: int) -> str:
    symbols, names = links.symbols, links.names
    holders: dict[Symbol, Symbol | None] = {}
    for path in paths:
        for value, *_ in symbols.in_file(path).values():
            symbol, holder = symbols.of(value), symbols.holder(value)
            if names.scope(value).kind != "impl" and holder.kind != "function" and not names.scope(value).space:
                holders[symbol] = holder if holder.kind in TYPES and holder.path == path else None
    if sum(estimate(f"{symbol.path}{_line(symbol, holders)}\n") for symbol in holders) > tokens:
        links.link_sample()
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
    return "\n".join([*lines, _ending(missing)] if missing else lines) or marked("It defines no class or function.")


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
    return str(
        Message.plural(
            "… {n} less used symbol left out. Name a path, or give more tokens.",
            "… {n} less used symbols left out. Name a path, or give more tokens.",
            missing,
        )
    )
