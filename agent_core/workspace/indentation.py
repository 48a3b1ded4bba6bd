"""Carrying new lines over from the indentation a model used to the one the file has."""

import math
from collections.abc import Callable
from fractions import Fraction


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def reindenter(sent: list[str], found: list[str], new: list[str]) -> Callable[[str], str] | None:
    """Learn from lines as sent and as found. `None` if they nest differently, as that can change their meaning."""
    known: dict[str, str] = {}
    for theirs, ours in zip(sent, found, strict=True):
        if theirs.strip() and known.setdefault(indent_of(theirs), indent_of(ours)) != indent_of(ours):
            return None
    levels = sorted(known, key=lambda indent: len(indent.expandtabs(4)))
    depths = [len(known[level].expandtabs(8)) for level in levels]
    if depths != sorted(set(depths)):
        return None
    if not levels:
        return lambda line: line
    used = [*levels, *(indent_of(line) for line in new if line.strip())]
    unit = ("".join(known.values()) or "".join(used) or " ")[0]
    scale = _scale(known, levels, used, unit)

    def reindent(line: str) -> str:
        indent = indent_of(line)
        if not line.strip():
            return line
        if indent in known:
            return known[indent] + line[len(indent) :]
        base = next((level for level in reversed(levels) if len(level) < len(indent)), levels[0])
        steps, rest = divmod((len(indent) - len(base)) * scale, 1)
        whole = known[base] + unit * steps if steps >= 0 else known[base][:steps]
        return whole + " " * int(rest / scale) + line[len(indent) :]

    return reindent


def _scale(known: dict[str, str], levels: list[str], used: list[str], unit: str) -> Fraction:
    """Characters of the file's indentation for each one of the model's."""
    first = levels[0]
    if len(levels) > 1:
        theirs, ours = len(levels[1]) - len(first), len(known[levels[1]]) - len(known[first])
        if theirs > 0 and ours > 0:
            return Fraction(ours, theirs)
    if "".join(used)[:1] in ("", unit):
        return Fraction(1)
    if unit == " ":
        return Fraction(max(len(known[first]) // len(first), 1) if first else 4)
    if first and len(first) in (4 * len(known[first]), 8 * len(known[first])):
        return Fraction(len(known[first]), len(first))
    step = math.gcd(*map(len, used))
    return Fraction(1, step if step in (2, 8) else 4)
