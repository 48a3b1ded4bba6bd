"""A part of a text that may be huge, at the cost of the part that is shown."""

import re
from typing import NamedTuple

from jace.agent_core.text import printable
from jace.themes.palette import Palette
from jace.widgets.render.code import code_lines, diff_lines, language_of
from jace.widgets.render.lines import Line, clean, ink, wrap_text
from jace.widgets.render.markdown import markdown_lines

_REDRAWN = re.compile(r"^[^\n]*\r(?=[^\r\n])", re.MULTILINE)


class Excerpt(NamedTuple):
    lines: list[Line]
    start: int
    """The offset of the first line in the text."""
    left_out: int
    """About how many lines."""


def settled(output: str) -> str:
    """Printable output, in which a progress bar that redrew its line has only its last state."""
    return printable(_REDRAWN.sub("", output) if "\r" in output else output)


def body_lines(text: str, kind: str, path: str, width: int, palette: Palette) -> list[Line]:
    """The lines of a text. `kind` and `path` are those of a `Display`."""
    match kind:
        case "diff":
            return list(diff_lines(clean(text), language_of(path), width, palette))
        case "code":
            return code_lines(clean(text), language_of(path), width, palette)
        case "markdown":
            return markdown_lines(text, width, palette)
    return wrap_text(text, width, ink(palette.muted))


def excerpt(text: str, kind: str, path: str, width: int, palette: Palette, limit: int, around: int = 0) -> Excerpt:
    """At most `limit` lines that show the offset `around`: 0 gives the start, and the text's length its end."""
    width = max(1, width)
    room = limit * width
    at_end = around >= len(text)
    start = _back(text, around, limit if at_end else limit // 4 + 1, room if at_end else room // 8)
    # One spare line, because the header of a diff's first hunk is not drawn.
    part = "\n".join(text[start : start + room + width].split("\n")[: limit + 1])
    lead = hunk_header(text[:start]) if kind == "diff" else ""
    lines = body_lines(lead + part, kind, path, width, palette)
    unread = text[:start] + text[start + len(part) :]
    left_out = max(0, len(lines) - limit) + max(unread.count("\n"), -(-len(unread) // width))
    return Excerpt(lines[-limit:] if at_end else lines[:limit], start, left_out)


def _back(text: str, offset: int, lines: int, characters: int) -> int:
    """The start of the last `lines` lines up to `offset`, but no more than `characters` before it."""
    before = text[max(0, offset - characters) : offset]
    return offset - len("\n".join(before.split("\n")[-lines:]))


def hunk_header(before: str) -> str:
    """The header that numbers a diff's lines rightly when it is drawn from the end of `before`."""
    headers = list(re.finditer(r"^@@ -(\d+)\S* \+(\d+).*\n", before, re.MULTILINE))
    if not headers:
        return ""
    signs = [line[:1] for line in before[headers[-1].end() :].split("\n")[:-1]]
    old, new = (int(headers[-1][side]) + signs.count(" ") + signs.count(sign) for side, sign in ((1, "-"), (2, "+")))
    return f"@@ -{old} +{new} @@\n"
