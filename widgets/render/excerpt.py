"""The start or the end of a text that may be huge, at the cost of the part that is shown."""

from jace.themes.palette import Palette
from jace.widgets.render.code import code_lines, language_of
from jace.widgets.render.diff import diff_lines
from jace.widgets.render.lines import Line, clean, ink, wrap_text
from jace.widgets.render.markdown import markdown_lines


def excerpt(
    text: str, kind: str, path: str, width: int, palette: Palette, limit: int, *, from_end: bool = False
) -> tuple[list[Line], int]:
    """At most `limit` lines, and about how many were left out. `kind` and `path` are those of a `Display`."""
    source = text.strip("\r\n").split("\n")
    # One spare line, because the header of a diff's first hunk is not drawn.
    taken = source[-limit:] if from_end else source[: limit + 1]
    whole = "\n".join(map(_last_state, taken) if kind == "text" else taken)
    room = 4 * limit * max(1, width)
    part = clean(whole[-room:] if from_end else whole[:room])
    match kind:
        case "diff":
            lines = diff_lines(part, language_of(path), width, palette)
        case "code":
            lines = code_lines(part, language_of(path), width, palette)
        case "markdown":
            lines = markdown_lines(part, width, palette)
        case _:
            lines = wrap_text(part, width, ink(palette.muted))
    unread = -(-max(0, len(whole) - room) // max(1, width))
    left_out = len(source) - len(taken) + max(0, len(lines) - limit) + unread
    return lines[-limit:] if from_end else lines[:limit], left_out


def _last_state(line: str) -> str:
    """A progress bar redraws its line after each carriage return."""
    return line.rstrip("\r").rpartition("\r")[2]
