"""Lists the definitions in source code with their lines, by patterns that hold in most languages."""

import re
from collections.abc import Iterator
from pathlib import PurePath

from jace.agent_core.text.language import noted

_SOURCE = re.compile(
    r"\.(?:pyi?|pyx|[cm]?[jt]sx?|vue|svelte|go|rs|java|kts?|scala|groovy|cs|swift|dart|[ch](?:pp|xx)?|cc|hh|cu|rb|php"
    r"|lua|p[lm]|exs?|jl|zig|(?:ba|z)?sh)"
)
_MODIFIERS = (
    r"(?:(?:export|default|declare|pub(?:\(\w+\))?|public|private|protected|internal|static|final|abstract|sealed"
    r"|async|unsafe|const|open|override|data|local|partial|typedef|suspend) )*"
)
_KEYWORD = re.compile(
    rf"{_MODIFIERS}(?:c?p?def|defp|defmodule|class|function\*?|fn|fun|func(?: \([^)]*\))?|sub|interface|trait"
    r"|module|mod|impl(?:<.*?>)?(?: .* for)?|namespace|object|record|protocol|extension"
    r"|(?:struct|enum|type)(?![^(=]*[(;,]))"
    r" (?P<name>[\w$]+(?:[.:]+\w+)*)(?=\s*(?:$|[^\w\s.,]|(?:extends|implements|struct|interface|func|do|where)\b))"
)
_ASSIGNED = re.compile(
    rf"{_MODIFIERS}(?:let |var )?(?P<name>[\w$.#]+)(?:: [^=]+)? ?[=:] (?:async )?(?:function\b|.*=> ?[{{(]?$)"
)
_TEST = re.compile(r"""(?:describe|test|it)(?:\.\w+)?[( ](?P<name>(["'`]).+?\2)""")
_SIGNATURE = re.compile(
    r"(?!(?:if|else|for|foreach|while|do|switch|catch|try|return|match|with|using|lock|new|await|go|defer|func|function)\b)"
    r"(?:\w[\w<>\[\],.?:*& ]*[ *&])?(?P<name>[\w$#:~]+)(?:<.*>)? ?\((?!.*(?:=>|function\b|func\())"
)
_CLOSED = re.compile(r"\)[^()]*\{$")
_LONGEST_LINE = 200
_LONGEST_NAME = 70
_SIGNATURE_LINES = 8
_FEWEST = 5


def outline(text: str, name: str, first: int, room: int) -> str:
    """Outline source code from line `first` on, in `room` characters. Empty if it is not code, or defines little.

    A row is an outer definition with those right inside it: `Shop 12: pay 15, refund 40`.
    """
    if not _SOURCE.fullmatch(PurePath(name).suffix):
        return ""
    groups: list[list[str]] = []
    around: list[int] = []
    for number, indent, defined in _definitions(text.split("\n")):
        around = [*(outer for outer in around if outer < indent), indent]
        if len(around) == 1:
            groups.append([])
        if number >= first or len(around) == 1:
            groups[-1].append(f"{defined} {number}")
        if number < first:
            groups = groups[-1:]
    if sum(map(len, groups)) < _FEWEST:
        return ""
    whole = "\n".join(f"{outer}: {', '.join(inner)}" if inner else outer for outer, *inner in groups)
    if len(whole) <= room:
        return whole
    outer_only = ", ".join(group[0] for group in groups)
    shown = outer_only if len(groups) >= _FEWEST else whole
    if len(shown) > room:
        shown = shown[:room].rpartition(", ")[0]
    return f"{shown}\n" + noted("[Not all are listed. grep_code finds the others.]")


def _definitions(lines: list[str]) -> Iterator[tuple[int, int, str]]:
    """The line, the indent and the name of each."""
    for index, line in enumerate(lines):
        if len(line) > _LONGEST_LINE or not (bare := line.strip()):
            continue
        found = _KEYWORD.match(bare) or _TEST.match(bare) or _ASSIGNED.match(bare)
        if not found and (found := _SIGNATURE.match(bare)) and not _has_body(lines[index : index + _SIGNATURE_LINES]):
            continue
        if found:
            yield index + 1, len(line) - len(line.lstrip()), found["name"][:_LONGEST_NAME]


def _has_body(lines: list[str]) -> bool:
    """Whether a brace follows the parentheses that open in the first line, which tells a definition from a call."""
    depth = 0
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        depth += line.count("(") - line.count(")")
        if depth <= 0:
            return bool(_CLOSED.search(line.rstrip())) or (following.strip() == "{" and line.rstrip()[-1:] not in ";,")
    return False
