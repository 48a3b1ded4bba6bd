"""Syntax colours for source code."""

from functools import lru_cache
from pathlib import PurePath
from typing import TYPE_CHECKING

from rich.segment import Segment
from rich.style import Style

from jace.themes.palette import Palette
from jace.widgets.render.lines import Line, fold, ink

if TYPE_CHECKING:
    from pygments.lexer import Lexer

# Some lexers take quadratic time on minified code.
_LONGEST_COLOURED_LINE = 2000


def language_of(path: str) -> str:
    """A name for `highlight`: the file's extension, or a whole name such as `Dockerfile`."""
    file = PurePath(path)
    return (file.suffix[1:] or file.name).lower()


def code_lines(code: str, language: str, width: int, palette: Palette) -> list[Line]:
    return [row for line in highlight(code.removesuffix("\n"), language, palette) for row in fold(line, width)]


def highlight(code: str, language: str, palette: Palette) -> list[Line]:
    """One line for each line of `code`, which must already be free of tabs and control characters."""
    source = code.split("\n")
    lexer = _lexer(language.lower()) if language else None
    if lexer is not None and max(map(len, source)) <= _LONGEST_COLOURED_LINE:
        lines = _coloured(code, lexer, palette)[: len(source)]
        # A lexer may drop or reorder text, and colour is never worth that.
        if ["".join(segment.text for segment in line) for line in lines] == source:
            return lines
    return [[Segment(line, ink(palette.text))] for line in source]


def _coloured(code: str, lexer: "Lexer", palette: Palette) -> list[Line]:
    lines: list[Line] = [[]]
    styles: dict[tuple[str, ...], Style] = {}
    for token, value in lexer.get_tokens(code + "\n"):
        style = styles.get(token) or styles.setdefault(token, ink(_colour(token, palette)))
        for index, part in enumerate(value.split("\n")):
            if index:
                lines.append([])
            line = lines[-1]
            if line and (line[-1].style is style or part.isspace()):
                line[-1] = Segment(line[-1].text + part, line[-1].style)
            elif part:
                line.append(Segment(part, style))
    return lines


def _colour(token: tuple[str, ...], palette: Palette) -> str:
    match tuple(token):
        case ("Comment", *_) | ("Generic", "Prompt" | "Subheading"):
            return palette.comment
        case ("Keyword", "Type") | ("Name", "Class" | "Builtin" | "Exception", *_):
            return palette.type
        case ("Literal", "Number", *_) | ("Keyword" | "Name", "Constant"):
            return palette.number
        case ("Keyword", *_) | ("Operator", "Word"):
            return palette.keyword
        case ("Literal", "String", *_):
            return palette.string
        case ("Name", "Function" | "Decorator" | "Tag" | "Attribute", *_) | ("Generic", "Heading"):
            return palette.function
        case ("Generic", "Inserted"):
            return palette.success
        case ("Generic", "Deleted" | "Error"):
            return palette.error
    return palette.text


@lru_cache(maxsize=128)
def _lexer(language: str) -> "Lexer | None":
    from pygments.lexers import find_lexer_class_by_name, get_all_lexers

    # Pygments' own look-ups scan every installed package for plugins when a name is unknown.
    known = [(aliases, patterns) for _, aliases, patterns, _ in get_all_lexers(plugins=False) if aliases]
    names = [aliases[0] for aliases, _ in known if language in aliases]
    names += [aliases[0] for aliases, patterns in known if f"*.{language}" in patterns]
    return find_lexer_class_by_name(names[0])(stripnl=False) if names else None
