"""The detail of a tool call: a diff, a command, code or plain output."""

from rich.segment import Segment

from jace.agent_core.events.display import Display
from jace.agent_core.text import revealed
from jace.themes.palette import Palette
from jace.widgets.render.code import code_lines, diff_lines, language_of
from jace.widgets.render.lines import LazyLines, Line, clean, hang, ink


def display_lines(display: Display, width: int, palette: Palette) -> LazyLines:
    """All that the user is asked to approve: nothing is cut, and control characters are spelled out."""
    text = clean(revealed(display.body or display.subject))
    if display.kind == "command":
        return LazyLines(command_lines(text, width, palette))
    if display.kind == "diff" and display.body:
        return diff_lines(text, language_of(display.path), width, palette)
    # Markdown is shown as its source, because rendering hides parts of it.
    language = {"code": language_of(display.path), "markdown": "markdown"}.get(display.kind, "")
    return LazyLines(code_lines(text, language, width, palette))


def command_lines(command: str, width: int, palette: Palette) -> list[Line]:
    return hang(code_lines(command, "bash", width - 2, palette), [Segment("$ ", ink(palette.muted))])
