"""Finds the function or class around a line, by indentation, in any language that is laid out as usual."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from msgspec import Struct

_HASH_COMMENTS = frozenset({".py", ".pyi", ".rb", ".sh", ".bash", ".zsh", ".pl", ".ex", ".exs", ".r", ".jl", ".nim"})
_STRINGS = r'''""".*?"""|\'\'\'.*?\'\'\'|"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+\''''
_PROSE = {
    True: re.compile(rf"{_STRINGS}|#[^\n]*", re.DOTALL),
    False: re.compile(rf"{_STRINGS}|`(?:[^`\\]|\\.)*+`|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL),
}
_INSIDE = "\0"
"""The mark that opens a line which begins inside a string or a comment."""

_MODIFIERS = (
    r"\s*+(?:(?:export|default|declare|pub(?:\(\w+\))?|public|private|protected|internal|static|final|abstract|sealed"
    r"|open|override|async|unsafe|const|data|local|suspend|readonly|typedef|partial) )*"
)
_NAME = r"(?P<name>#?[\w$]++)"
_TYPES = re.compile(
    rf"{_MODIFIERS}(?:class|interface|struct|enum|trait|type|record|object|module|defmodule|mod|namespace|protocol"
    rf"|impl(?:<.*?>)?(?: \S+ for)?) {_NAME}"
)
_FUNCTIONS = (
    re.compile(rf"{_MODIFIERS}(?:defp?|fn|fun|func(?: \(.*?\))?|function ?\*?|sub|macro_rules!) (?:\w+[.:])?{_NAME}"),
    re.compile(
        rf"{_MODIFIERS}(?:let |var )?(?:\w+\.)*{_NAME}(?::[^=]*+)? ?(?::?=|:) (?:async )?"
        r"(?:func(?:tion)?\b|(?:<.*>)?\([^()]*+\)[^=]*+=> [{(]$|(?:<.*>)?\($|\w+ => [{(]$)"
    ),
    re.compile(r"\s*+(?P<name>test|it)(?:\.\w+)*\(.*\{$"),
)
_VALUE = re.compile(rf"(?=\S){_MODIFIERS}(?:let |var )?{_NAME} ?(?::[^=]*+)?=(?!=)")
_METHOD = re.compile(r"\s*+(?:[\w<>\[\]*&:,.?@ ]*?[ *&:])??(?P<name>[#~]?[\w$]++)(?:<.*>)?\(")
_STATEMENT = re.compile(r"\s*+(?:if|else|for|foreach|while|switch|match|catch|try|return|new|await|using|case|go)\b")
_CONTINUES = re.compile(r"\s*+(?:[)\]}>{]|(?:end|where|rescue|ensure)\b(?! ?[=.(]))")
_OUT_OF_LINE = re.compile(r"\s*+(?:$|\0|//|#(?:if|el|endif|define|undef|pragma))")
_LABEL = re.compile(r"\w+:$")
_ABOVE = re.compile(r"\s*+(?:@|#\[|//|\0)")
_LONGEST_HEADER = 400
_SIGNATURE_LINES = 40


class Block(Struct, frozen=True):
    """A function or class. Its lines are counted from 1, and `last` is one of them."""

    name: str
    is_type: bool
    first: int
    last: int


def declared(line: str) -> str:
    """The name that a line seems to define, judged without the lines around it, or else nothing."""
    line = line[:_LONGEST_HEADER].rstrip()
    patterns = (_TYPES, *_FUNCTIONS, _VALUE, *([_METHOD] if line.endswith("{") and not _STATEMENT.match(line) else []))
    return next((found["name"] for pattern in patterns if (found := pattern.match(line))), "")


class Blocks:
    """The definitions of one file. Each is worked out when it is asked for."""

    def __init__(self, path: str, text: str) -> None:
        self._braces = PurePosixPath(path).suffix.lower() not in _HASH_COMMENTS
        self._code = ["", *_PROSE[not self._braces].sub(_blank, text).split("\n")]
        self._opened: dict[int, Block | None] = {}
        self._depths = [self._depth(line.rstrip()) for line in self._code]

    def around(self, number: int) -> list[Block]:
        """The blocks that hold the line, innermost first."""
        found, depth = [], _LONGEST_HEADER
        for at in range(number, 0, -1):
            if (own := self._depths[at]) is not None and own < depth and not _CONTINUES.match(self._code[at]):
                if (block := self._opens(at)) and block.last >= number:
                    found.append(block)
                if not (depth := own):
                    break
        return found

    def members(self, block: Block) -> Iterator[Block]:
        at = block.first + 1
        while at <= block.last:
            if member := self._depths[at] and self._opens(at):
                yield member
                at = member.last
            at += 1

    def heading(self, block: Block) -> int:
        """The first line of the comments and decorators just above it, or else its own."""
        at = block.first
        while at > 1 and _ABOVE.match(self._code[at - 1]):
            at -= 1
        return block.first if self._code[at].startswith(_INSIDE) else at

    def signature_end(self, block: Block) -> int:
        return min(self._closing(block.first)[0], block.last)

    def _depth(self, line: str) -> int | None:
        """A line's indentation, or `None` where that says nothing about what holds the line."""
        if _OUT_OF_LINE.match(line) or (self._braces and _LABEL.match(line)):
            return None
        return len(line) - len(line.lstrip())

    def _opens(self, at: int) -> Block | None:
        if at not in self._opened:
            line = self._code[at][:_LONGEST_HEADER].rstrip()
            of_type = _TYPES.match(line)
            found = of_type or self._function(at, line) or _VALUE.match(line)
            self._opened[at] = Block(found["name"], bool(of_type), at, self._end(at)) if found else None
        return self._opened[at]

    def _function(self, at: int, line: str) -> re.Match[str] | None:
        if found := next(filter(None, (pattern.match(line) for pattern in _FUNCTIONS)), None):
            # `name = (` opens a function only if an arrow follows its bracket.
            return found if not line.endswith(("= (", ": (", "async (")) or "=>" in self._closing(at)[1] else None
        if self._braces and not _STATEMENT.match(line) and (found := _METHOD.match(line)):
            # What tells it from a call is the body after its brackets.
            end, rest = self._closing(at)
            following = "".join(self._code[end + 1 : end + 2]).strip()
            if rest.removesuffix("//").rstrip().endswith("{") or (following == "{" and ";" not in rest):
                return found
        return None

    def _closing(self, at: int) -> tuple[int, str]:
        """The line where the brackets that open on this one close, and what follows them there."""
        unclosed = 0
        for number, line in enumerate(self._code[at : at + _SIGNATURE_LINES], at):
            unclosed += line.count("(") - line.count(")")
            if unclosed <= 0:
                return number, line.rpartition(")")[2].rstrip()
        return at, ""

    def _end(self, first: int) -> int:
        last, depth = first, self._depths[first] or 0
        for at in range(first + 1, len(self._code)):
            if (own := self._depths[at]) is None:
                if last == at - 1 and self._code[at].startswith(_INSIDE):
                    last = at
            elif own > depth or (own == depth and _CONTINUES.match(self._code[at])):
                last = at
            else:
                break
        return last


def _blank(prose: re.Match[str]) -> str:
    """A string or a comment without its text, on as many lines."""
    return ("//" if prose[0][0] in "#/" else '""') + f"\n{_INSIDE}" * prose[0].count("\n")
