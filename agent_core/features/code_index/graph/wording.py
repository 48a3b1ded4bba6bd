"""The graph's answers as text, for a model or a plain terminal, and as the rows of the screen's tree."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby

from jace.agent_core.events.graph import Answer, Branch, Impact, Neighbours, Row, Symbol
from jace.agent_core.text.language import Message, plural, tr

_LISTED = 20
_NAMED = 8
_FEW_GUESSES = 5
_MOST_ROWS, _MOST_IMPACTS = 2000, 40


def _place(symbol: Symbol) -> str:
    return symbol.place if symbol.path else tr("outside the project")


def answer_text(answer: Answer) -> str:
    return "\n".join(_lines(answer, lambda branches: _branches(branches, "    ")))


def brief_text(answer: Answer, room: int, guesses: bool) -> str:
    """The answer for a model, in `room` characters. Every list is cut to one length, so no relation goes missing."""
    most = len(answer.edges())
    while len(text := "\n".join(_lines(answer, partial(_brief, most=most, guesses=guesses)))) > room and most > 1:
        most = most * 3 // 4
    return text[:room]


def answer_rows(answer: Answer) -> tuple[Row, ...]:
    found = (Row(symbol=each.symbol, text=_place(each.symbol), rows=_relation_rows(each)) for each in answer.found)
    others = (Row(symbol=symbol, text=_place(symbol)) for symbol in answer.others[:_MOST_ROWS])
    return *found, *others, *_left_out(answer.others), *(Row(text=note) for note in answer.notes)


def _relation_rows(neighbours: Neighbours) -> tuple[Row, ...]:
    groups = (Row(text=tr(name), count=len(each), rows=_branch_rows(each)) for name, each in neighbours.groups.items())
    notes = neighbours.notes or ([] if neighbours.groups else [tr("No edges.")])
    return *groups, *(Row(text=note) for note in notes)


def _branch_rows(branches: Sequence[Branch]) -> tuple[Row, ...]:
    rows = (
        Row(symbol=each.symbol, text=each.place, guessed=each.guessed, rows=_branch_rows(each.further))
        for each in branches[:_MOST_ROWS]
    )
    return *rows, *_left_out(branches)


def _left_out(listed: Sequence[object]) -> list[Row]:
    more = len(listed) - _MOST_ROWS
    return [Row(text=tr("{n:,} more are not shown.", n=more), count=more)] if more > 0 else []


def impact_text(impacts: Sequence[Impact]) -> str:
    more = len(impacts) - _MOST_IMPACTS
    shown = sorted(impacts, key=lambda each: not each.callers)[:_MOST_IMPACTS] if more > 0 else impacts
    lines = [
        tr(
            "{symbol}\n  callers: {callers}\n  tests: {tests}",
            symbol=tr("{name} (removed)", name=each.symbol.short) if each.removed else each.symbol.short,
            callers=_named(each.callers),
            tests=_named(each.tests),
        )
        for each in shown
    ]
    return "\n".join([*lines, tr("{n:,} more are not shown.", n=more)] if more > 0 else lines)


def listed(symbols: Sequence[Symbol]) -> Message:
    lines = [
        Message("  {name}  ({kind}, {place})", name=one.name, kind=Message(one.kind), place=one.place)
        for one in symbols[:_LISTED]
    ]
    return Message.joined(
        "\n", [*lines, len(symbols) > _LISTED and Message("  … {n:,} more", n=len(symbols) - _LISTED)]
    )


def _lines(answer: Answer, rows: Callable[[Sequence[Branch]], Iterator[str]]) -> Iterator[str]:
    if (matches := len(answer.found) + len(answer.others)) > 1:
        yield tr("{n} symbols have that name. Give more of it, or PATH:NAME, to choose one.", n=matches) + "\n"
    for each in answer.found:
        yield f"{each.symbol.name}  ({tr(each.symbol.kind)}, {_place(each.symbol)})"
        for heading, branches in each.groups.items():
            yield f"  {tr(heading)}"
            yield from rows(branches)
        yield from (f"  {note}" for note in each.notes or ([] if each.groups else [tr("No edges.")]))
    if answer.others:
        yield "\n" + tr("Not followed:\n{listed}", listed=listed(answer.others))
    yield from answer.notes


def _branches(branches: Sequence[Branch], indent: str) -> Iterator[str]:
    for branch in branches:
        yield f"{indent}{branch.symbol.name}  {branch.place}  {tr('guessed' if branch.guessed else 'exact')}"
        yield from _branches(branch.further, f"{indent}  ")


def _brief(branches: Sequence[Branch], most: int, guesses: bool, indent: str = "    ") -> Iterator[str]:
    """A row for each file, the exact ones first. Many guesses are only counted, unless they are asked for."""
    exact, guessed = ([each for each in branches if each.guessed == doubt] for doubt in (False, True))
    counted = not guesses and len(guessed) > _FEW_GUESSES
    wanted = exact if counted else [*exact, *guessed]
    for (doubt, path), group in groupby(wanted[:most], lambda each: (each.guessed, each.edges[0].path)):
        start, names = f"{indent}{tr('guessed') + ': ' if doubt else ''}{path}: ", []
        for branch in group:
            names.append(_at_lines(branch))
            if branch.further:
                yield start + "; ".join(names)
                yield from _brief(branch.further, most, guesses, f"{indent}  ")
                names = []
        if names:
            yield start + "; ".join(names)
    if len(wanted) > most:
        yield indent + tr("… {n:,} more", n=len(wanted) - most)
    if counted:
        files = plural("{n} file", "{n} files", len({each.edges[0].path for each in guessed}))
        yield indent + tr("{n:,} guessed, in {files}. To list them, give guesses=true.", n=len(guessed), files=files)


def _at_lines(branch: Branch) -> str:
    """Its name and every line. Beside exact ones, a guessed line is marked."""
    doubts = (edge.confidence == "guessed" and not branch.guessed for edge in branch.edges)
    lines = ",".join(f"{edge.line}{'?' if doubt else ''}" for edge, doubt in zip(branch.edges, doubts, strict=True))
    symbol, here = branch.symbol, branch.edges[0].path
    if symbol.path == here:
        return f"{symbol.local} {lines}".lstrip()
    return f"{symbol.name} {lines}"


def _named(branches: Sequence[Branch]) -> str:
    names = [
        f"{each.symbol.short} ({each.place}{tr(', guessed') if each.guessed else ''})" for each in branches[:_NAMED]
    ]
    return ", ".join(names + ([tr("{n:,} more", n=len(branches) - _NAMED)] if len(branches) > _NAMED else [])) or tr(
        "none found"
    )
