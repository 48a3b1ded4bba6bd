"""Fills in a command's text: its arguments, and the output of the shell commands in it."""

import re
import shlex
from collections.abc import Awaitable, Callable

_PLACEHOLDER = r"\\(?=\$(?:ARGUMENTS|\d))\$|\$ARGUMENTS(?:\[(?P<index>\d{1,2})\])?|\$(?P<short>\d)(?!\d)"
_PART = re.compile(rf"(?<![\w`])!`(?P<line>[^`\n]+)`|{_PLACEHOLDER}")
_WORD = re.compile(r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|“([^”]*)”|(\S+)""")
_CLOSED = re.compile(r"""(?:\\.|'[^']*'|"(?:\\.|[^"\\])*"|[^'"\\])*""")


async def fill(template: str, arguments: str, shell: Callable[[str], Awaitable[str]], first: int = 0) -> str:
    """In one pass, so that nothing in an argument or an output is taken for a placeholder or a command.

    Arguments that the text has no place for are appended.
    """
    words = ["".join(groups) for groups in _WORD.findall(arguments)]
    placed = False

    def meant(match: re.Match[str]) -> list[str] | None:
        """`None` for what is no placeholder after all, such as the price $5."""
        nonlocal placed
        number = match["index"] or match["short"]
        position = int(number or first) - first
        if match[0].startswith("\\") or (match["short"] and not 0 <= position < len(words)):
            return None
        placed = True
        return words[position : position + 1] if number else words

    def in_text(match: re.Match[str]) -> str:
        if (values := meant(match)) is None:
            return match[0].removeprefix("\\")
        return arguments if match[0] == "$ARGUMENTS" else "".join(values)

    def in_shell(match: re.Match[str]) -> str:
        if (values := meant(match)) is None:
            return match[0]
        before = match.string[: match.start()]
        open_quote = _CLOSED.sub("", before, count=1)[:1]
        return open_quote + shlex.quote(" ".join(values)) + open_quote if open_quote else shlex.join(values)

    parts, done = [], 0
    for match in _PART.finditer(template):
        line = match["line"] and re.sub(_PLACEHOLDER, in_shell, match["line"])
        parts += [template[done : match.start()], await shell(line) if match["line"] else in_text(match)]
        done = match.end()
    text = "".join([*parts, template[done:]])
    return text if placed or not arguments else f"{text}\n\n{arguments}".lstrip()
