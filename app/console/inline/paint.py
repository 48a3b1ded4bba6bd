"""Lines of styled text as terminal codes, on a background that is the user's own."""

import os
from collections.abc import Iterable

from prompt_toolkit.output import ColorDepth
from rich.color import ColorSystem
from rich.style import Style

from jace.themes.palette import Palette
from jace.widgets.render.lines import Line, ink

_ERASE_TO_EDGE = "\x1b[K"


def colour_depth() -> ColorDepth:
    if os.environ.get("NO_COLOR"):
        return ColorDepth.MONOCHROME
    return ColorDepth.TRUE_COLOR if os.environ.get("COLORTERM") in ("truecolor", "24bit") else ColorDepth.DEFAULT


def paint(lines: Iterable[Line], palette: Palette) -> str:
    depth, text_colour = colour_depth(), ink(palette.text).color
    system = ColorSystem.TRUECOLOR if depth is ColorDepth.TRUE_COLOR else ColorSystem.EIGHT_BIT

    def coded(text: str, style: Style | None) -> str:
        if style is None:
            return text
        # The theme's text colour may be unreadable on the terminal's background, and the terminal's own never is.
        if depth is ColorDepth.MONOCHROME or (style.color == text_colour and not style.bgcolor):
            style = style.without_color
        return style.render(text, color_system=system)

    def row(line: Line) -> str:
        parts = [coded(text, style) for text, style, _ in line]
        # A band that is padded with spaces would wrap in a narrower window, and be copied with them.
        if line and not line[-1].text.strip():
            parts[-1] = coded(_ERASE_TO_EDGE, line[-1].style)
        return "".join(parts)

    return "\n".join(map(row, lines))
