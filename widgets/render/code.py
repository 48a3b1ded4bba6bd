"""Source code and unified diffs, with syntax colours, line numbers and the changed words marked."""

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache, partial
from itertools import accumulate, groupby, pairwise
from pathlib import PurePath
from typing import TYPE_CHECKING

from rich.segment import Segment
from rich.style import Style

from jace.agent_core.events.display import FILE_HEADING, local_diff_line
from jace.themes.palette import Palette
from jace.widgets.render.lines import LazyLines, Line, Trim, fill, fold, fold_at_words, hang, ink, paint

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


_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")
_TOKENS = re.compile(r"[A-Za-z0-9_]+| +|.")
_MOST_TOKENS_COMPARED = 300
_MOST_PAIRS_COMPARED = 100
_SHORT_PART, _LONG_PART = 80, 300
"""How many lines of a long hunk are coloured at once."""


@dataclass(slots=True)
class _Row:
    sign: str
    """`+`, `-`, a space, or empty for a remark that is no line of the file."""
    number: int
    text: str
    styled: Line | None = None
    """None until it is needed, which for most rows of a long diff is never."""
    file: str = ""
    """The file whose part of the diff this row heads."""

    @property
    def line(self) -> Line:
        return [Segment(self.text)] if self.styled is None else self.styled


def diff_lines(diff: str, language: str, width: int, palette: Palette) -> LazyLines:
    """The lines of a diff, which must already be free of tabs and control characters."""
    rows, lines = list(_parse(diff, palette)), LazyLines()
    digits = len(str(max((row.number for row in rows), default=0)))

    def draw(part: list[_Row], language: str | None) -> list[Line]:
        if language is not None:
            _highlight_hunk(part, language, palette)
        return [line for row in part for line in _draw(row, digits, width, palette)]

    for in_file, run in groupby(rows, key=lambda row: bool(row.sign)):
        if in_file:
            for part in _parts(list(run)):
                lines.add(_height(part, width - digits - 4), partial(draw, part, language))
        else:
            lines.extend(draw(between := list(run), None))
            language = next((language_of(row.file) for row in reversed(between) if row.file), language)
    return lines


def _parts(hunk: list[_Row]) -> Iterator[list[_Row]]:
    """A long hunk in parts. A lexer starts afresh in each, so each begins with a least indented paragraph."""
    texts, start = [row.text for row in hunk], 0
    indents = [
        len(text) - len(text.lstrip()) if text and not above else sys.maxsize for above, text in pairwise(["", *texts])
    ]
    while len(hunk) - start > _LONG_PART:
        end = min(range(start + _SHORT_PART, start + _LONG_PART), key=indents.__getitem__)
        yield hunk[start:end]
        start = end
    yield hunk[start:]


def _height(part: list[_Row], width: int) -> int:
    """The lines that rows take, which are not coloured yet."""
    may_fold = (row for row in part if len(row.text) > width or not row.text.isascii())
    return len(part) + sum(len(fold_at_words(row.line, width)) - 1 for row in may_fold)


def _parse(diff: str, palette: Palette) -> Iterator[_Row]:
    old = new = 1
    at_top = True
    for text in diff.removesuffix("\n").split("\n"):
        sign = text[:1] or " "
        if heading := FILE_HEADING.match(text):
            if not at_top:
                yield _Row("", 0, "", [])
            verb, _, counts = local_diff_line(text).partition(f" {heading[1]}")
            name = f"{verb} {heading[1]}"
            line = [Segment(name, ink(palette.text, bold=True)), Segment(counts, ink(palette.muted))]
            yield _Row("", 0, text, line, heading[1])
        elif hunk := _HUNK.match(text):
            old, new = int(hunk[1]), int(hunk[2])
            if not at_top:
                yield _Row("", 0, "⋮", [Trim("⋮", ink(palette.muted))])
        elif sign in "+- ":
            yield _Row(sign, old if sign == "-" else new, text[1:])
            old += sign != "+"
            new += sign != "-"
        else:
            text = local_diff_line(text)
            yield _Row("\\" if sign == "\\" else "", 0, text, [Segment(text, ink(palette.muted))])
        at_top = bool(heading)


def _highlight_hunk(hunk: list[_Row], language: str, palette: Palette) -> None:
    # Each side is lexed as a whole, so that a string or comment of several lines keeps its colour.
    for signs in ("- ", "+ "):
        side = [row for row in hunk if row.sign in signs]
        coloured = highlight("\n".join(row.text for row in side), language, palette)
        for row, line in zip(side, coloured, strict=False):
            row.styled = line
    for changed, run in groupby(hunk, key=lambda row: row.sign != " "):
        if changed:
            rows = list(run)
            _mark_words([row for row in rows if row.sign == "-"], [row for row in rows if row.sign == "+"], palette)


def _mark_words(removed: list[_Row], added: list[_Row], palette: Palette) -> None:
    """Pair each removed line with the most similar added line near it, if there is one."""
    start = 0
    for old in removed[:_MOST_PAIRS_COMPARED]:
        before = _TOKENS.findall(old.text.lstrip())
        best: tuple[float, int, list[str], SequenceMatcher[str]] | None = None
        for index in range(start, min(start + 4, len(added))):
            after = _TOKENS.findall(added[index].text.lstrip())
            if not before or max(len(before), len(after)) > _MOST_TOKENS_COMPARED:
                continue
            matcher = SequenceMatcher(None, before, after, autojunk=False)
            shared = sum(len("".join(before[at : at + size])) for at, _, size in matcher.get_matching_blocks())
            likeness = 2 * shared / len("".join(before + after))
            if likeness > (best[0] if best else 0.5):
                best = likeness, index, after, matcher
        if best:
            _, index, after, matcher = best
            changes = [change for change in matcher.get_opcodes() if change[0] != "equal"]
            _mark(old, before, [change[1:3] for change in changes], palette.removed_word)
            _mark(added[index], after, [change[3:5] for change in changes], palette.added_word)
            start = index + 1


def _mark(row: _Row, tokens: list[str], spans: list[tuple[int, int]], background: str) -> None:
    offsets = list(accumulate(map(len, tokens), initial=len(row.text) - len(row.text.lstrip())))
    # The terminal's own sixteen colours have no tint that every syntax colour can be read on.
    tinted = background.startswith("#") and "NO_COLOR" not in os.environ
    style = ink(on=background) if tinted else Style(bold=True, underline=True)
    for first, last in spans:
        row.styled = paint(row.line, offsets[first], offsets[last], style)


def _draw(row: _Row, digits: int, width: int, palette: Palette) -> list[Line]:
    if row.file:
        return fold(row.line, width)
    colour, background = {"+": (palette.success, palette.added), "-": (palette.error, palette.removed)}.get(
        row.sign, (palette.muted, "")
    )
    sign = row.sign if background else " "
    gutter = [Segment(f" {row.number or '':>{digits}} ", ink(palette.muted)), Segment(f"{sign} ", ink(colour))]
    lines = hang(fold_at_words(row.line, width - digits - 4), gutter)
    return [fill(line, width, background) for line in lines] if background else lines
