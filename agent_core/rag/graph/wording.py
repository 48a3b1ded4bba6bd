"""The graph's answers as text, for a model or a plain terminal."""

from collections.abc import Iterator, Sequence

from jace.agent_core.events.graph import Answer, Branch, Impact, Symbol

_LISTED = 20
_NAMED = 8


def answer_text(answer: Answer, room: int | None = None) -> str:
    """To fit in `room` characters, every list is cut to the same length, so that no relation goes missing."""
    most = len(answer.edges())
    while len(text := "\n".join(_lines(answer, most))) > (room or len(text)) and most > 1:
        most = most * 3 // 4
    return text[:room]


def impact_text(impacts: Sequence[Impact]) -> str:
    return "\n".join(
        f"{each.symbol.short}{' (removed)' * each.removed}\n"
        f"  callers: {_named(each.callers)}\n  tests: {_named(each.tests)}"
        for each in impacts
    )


def listed(symbols: Sequence[Symbol]) -> str:
    lines = [f"  {symbol.name}  ({symbol.kind}, {symbol.place})" for symbol in symbols[:_LISTED]]
    return "\n".join(lines + [f"  … {len(symbols) - _LISTED:,} more"] * (len(symbols) > _LISTED))


def _lines(answer: Answer, most: int) -> Iterator[str]:
    if (matches := len(answer.found) + len(answer.others)) > 1:
        yield f"{matches} symbols have that name. Give more of it, or PATH:NAME, to choose one.\n"
    for each in answer.found:
        yield f"{each.symbol.name}  ({each.symbol.kind}, {each.symbol.place})"
        for heading, branches in each.groups.items():
            yield f"  {heading}"
            yield from _branches(branches, most, "    ")
        yield from (f"  {note}" for note in each.notes or ["No edges."] * (not each.groups))
    if answer.others:
        yield f"\nNot followed:\n{listed(answer.others)}"
    yield from answer.notes


def _branches(branches: Sequence[Branch], most: int, indent: str) -> Iterator[str]:
    for branch in branches[:most]:
        yield f"{indent}{branch.symbol.name}  {branch.place}  {'guessed' if branch.guessed else 'exact'}"
        yield from _branches(branch.further, most, f"{indent}  ")
    if len(branches) > most:
        yield f"{indent}… {len(branches) - most:,} more"


def _named(branches: Sequence[Branch]) -> str:
    names = [f"{each.symbol.short} ({each.place}{', guessed' * each.guessed})" for each in branches[:_NAMED]]
    return ", ".join(names + [f"{len(branches) - _NAMED:,} more"] * (len(branches) > _NAMED)) or "none found"
