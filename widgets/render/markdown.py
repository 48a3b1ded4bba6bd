"""Markdown as lines: a whole text, or one that is still being written, at a cost that does not grow with it."""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from rich.segment import Segment
from rich.style import Style

from jace.themes.palette import Palette
from jace.widgets.render.code import code_lines
from jace.widgets.render.lines import Line, Trim, clean, fill, hang, ink, text_of, wrap
from jace.widgets.render.table import Cell, table_lines

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_core import StateCore
    from markdown_it.token import Token
    from markdown_it.tree import SyntaxTreeNode as Node

_EMPHASIS = {"strong": Style(bold=True), "em": Style(italic=True), "s": Style(strike=True)}
_BULLETS = "•◦"
_LISTS = ("bullet_list", "ordered_list")
_NARROWEST_INDENTED = 12
JOINER = "\u2060"
_MARKS_AT_PUNCTUATION = re.compile(
    r"(?<=[，。、；：？！）」』》】”])(?=(?:\*{1,3}|~~)\w)|(?:(?<=\w\*)|(?<=\w\*\*|\w~~)|(?<=\w\*\*\*))(?=[（「『《【“])"
)


def markdown_lines(text: str, width: int, palette: Palette) -> list[Line]:
    from markdown_it.tree import SyntaxTreeNode

    return _Page(palette).blocks(SyntaxTreeNode(parser().parse(clean(text))), width, ink(palette.text))


@cache
def parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # HTML and link definitions are off because they would hide text, such as `List<String>`.
    markdown = MarkdownIt("commonmark", {"html": False, "maxNesting": 100})
    markdown.enable(["table", "strikethrough"]).disable("reference")
    markdown.core.ruler.before("inline", "chinese_emphasis", allow_chinese_emphasis)
    return markdown


def allow_chinese_emphasis(state: "StateCore") -> None:
    """Add an invisible letter after `**注意：**`, where CommonMark wants a space and Chinese has none."""
    for token in state.tokens:
        if token.type == "inline":
            token.content = _MARKS_AT_PUNCTUATION.sub(JOINER, token.content)


class _Page:
    def __init__(self, palette: Palette) -> None:
        self._palette = palette
        self._depth = 0

    def blocks(self, parent: "Node", width: int, style: Style) -> list[Line]:
        lines: list[Line] = []
        for node in parent.children:
            if lines and not (parent.type == "list_item" and node.type != "paragraph"):
                lines.append([])
            lines += self._block(node, width, style)
        return lines

    def _block(self, node: "Node", width: int, style: Style) -> list[Line]:
        palette = self._palette
        match node.type:
            case "heading":
                style += ink(palette.accent if node.tag in ("h1", "h2") else None, bold=True)
            case "fence" | "code_block":
                language = re.split(r"[\s:,{]", node.info.strip())[0]
                code = code_lines(node.content, language, width - 2, palette)
                return [fill([Trim(" "), *line], width, palette.surface) for line in code]
            case "blockquote":
                bar = [Segment("▎ ", ink(palette.border))]
                return self._indented(node, bar, bar, width, style + ink(palette.muted))
            case "hr":
                return [[Trim("─" * width, ink(palette.border))]]
            case "table":
                return self._table(node, width, style)
            case kind if kind in _LISTS:
                return self._list(node, width, style)
        return [row for line in self._inline(node, style) for row in wrap(line, width)]

    def _indented(self, node: "Node", first: Line, rest: Line | None, width: int, style: Style) -> list[Line]:
        inner = width - len(text_of(first))
        if inner < _NARROWEST_INDENTED <= width and self._depth > 1:
            return self.blocks(node, width, style)
        return hang(self.blocks(node, inner, style) or [[]], first, rest)

    def _list(self, node: "Node", width: int, style: Style) -> list[Line]:
        start = int(node.attrs.get("start", 1))
        digits = len(str(start + len(node.children) - 1))
        bullet = _BULLETS[self._depth % len(_BULLETS)]
        self._depth += 1
        lines = []
        for number, item in enumerate(node.children, start):
            marker = f"{number:>{digits}}. " if node.type == "ordered_list" else f"{bullet} "
            lines += self._indented(item, [Segment(marker, ink(self._palette.muted))], None, width, style)
        self._depth -= 1
        return lines

    def _table(self, node: "Node", width: int, style: Style) -> list[Line]:
        head, *body = [row.children for part in node.children for row in part.children]
        return table_lines(
            [self._inline(cell, style + _EMPHASIS["strong"]) for cell in head],
            [[self._inline(cell, style) for cell in row] for row in body],
            width,
            self._palette,
            [str(cell.attrs.get("style", "")).removeprefix("text-align:") for cell in head],
        )

    def _inline(self, node: "Node", style: Style) -> Cell:
        lines: Cell = [[]]
        for text, span_style, _ in self._spans(node, style):
            # Cleaned again, because an entity such as `&#x202e;` becomes a control character only now.
            first, *others = clean(text).replace(JOINER, "").split("\n")
            lines[-1].append(Segment(first, span_style))
            lines += [[Segment(other, span_style)] for other in others]
        return lines

    def _spans(self, parent: "Node", style: Style) -> Line:
        spans: Line = []
        for node in parent.children:
            match node.type:
                case "text" | "text_special":
                    in_cell = parent.parent is not None and parent.parent.type == "td"
                    spans.append(Segment(re.sub("<br ?/?>", "\n", node.content) if in_cell else node.content, style))
                case "softbreak" | "hardbreak":
                    spans.append(Segment("\n"))
                case "code_inline":
                    spans.append(Segment(node.content, style + ink(self._palette.type)))
                case "link" | "image":
                    spans += self._link(node, style)
                case "strong" if node.markup == "__" and (name := text_of(self._spans(node, style))).isidentifier():
                    spans.append(Segment(f"__{name}__", style))
                case kind:
                    spans += self._spans(node, style + _EMPHASIS.get(kind))
        return spans

    def _link(self, node: "Node", style: Style) -> Line:
        label = self._spans(node, style + Style(underline=True))
        address = parser().normalizeLinkText(str(node.attrs.get("href") or node.attrs.get("src") or ""))
        if address.removeprefix("mailto:") in ("", text_of(label)):
            return label
        return [*label, Segment(f" ({address})", ink(self._palette.muted))]


_FENCE = re.compile(r"( *(?:[-*+] +|\d+[.)] +)?)(`{3,}(?!.*`)|~{3,})")
_ITEM = re.compile(r"(?:[-*+]|\d+[.)])\s")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[-|: ]+$")


def markdown_parts(text: str, size: int) -> Iterator[tuple[str, str]]:
    """A text in parts that can be drawn alone, found without parsing it. Each has what it needs in front.

    A part ends with the block in which it reaches `size`. A much longer block is cut, and its fence or the head of its
    table leads the next part.
    """
    start = at = 0
    lead = opener = fence = above = ""
    for line in (match[0] for match in re.finditer(r".*\n|.+", text)):
        flush = not line[0].isspace()
        new_block = flush and not (fence or above.strip() or _ITEM.match(line))
        closes = bool(fence) and line.strip().startswith(fence) and not line.strip().strip(fence[0])
        may_cut = not closes if fence else flush and not _TABLE_RULE.match(line)
        if at - start >= size and (new_block or (may_cut and at - start >= 2 * size)):
            yield lead, text[start:at]
            start, lead = at, opener
        if closes or not (fence or line.strip()):
            opener = fence = ""
        elif not fence and (opening := _FENCE.match(line)):
            opener, fence = line, opening[2]
        elif not fence and _TABLE_RULE.match(line):
            opener = above + line
        at, above = at + len(line), line
    yield lead, text[start:]


_LONG_FENCE = 400
_LONG_BLOCK = 1500
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")


class MarkdownStream:
    """Markdown that is being written. Finished blocks are drawn once, and a long unfinished one as a draft.

    A draft can differ a little from the real thing, as in a table's column widths, so the block is drawn
    once more when it ends.
    """

    _text: str

    def __init__(self, width: int, palette: Palette) -> None:
        self._width = width
        self._palette = palette
        self._restart()

    @property
    def drafted(self) -> bool:
        """Whether the last block is a draft, which takes a while to draw for real."""
        return bool(self._draft)

    def lines(self, text: str, *, final: bool = False) -> list[Line]:
        """The lines for all the text so far. With `final`, they equal those of `markdown_lines`."""
        if not text.startswith(self._text):
            self._restart()
        self._text = text
        if final:
            return _joined(self._finished, self._render(text[self._start :]))
        self._advance()
        return _joined(self._finished, self._draft + self._render(self._tail()))

    def _restart(self) -> None:
        self._text = ""
        self._finished: list[Line] = []
        self._open_block(0)

    def _open_block(self, start: int) -> None:
        self._start = self._drafted = start
        self._draft: list[Line] = []
        # What the text after the draft needs in front to parse as it did, such as the line that opened a fence.
        self._lead = ""

    def _tail(self) -> str:
        return self._lead + self._text[self._drafted :]

    def _render(self, text: str) -> list[Line]:
        return markdown_lines(text, self._width, self._palette)

    def _advance(self) -> None:
        tail = self._tail()
        if boundary := last_start(tail, level=0):
            block = self._text[self._start :]
            if end := last_start(block, level=0) if self._drafted > self._start else boundary:
                self._finished = _joined(self._finished, self._render(block[:end]))
                self._open_block(self._start + end)
            else:
                self._keep([*self._render(tail[:boundary]), []], boundary, "")
            tail = self._tail()
        if len(tail) > _LONG_FENCE:
            self._shorten(tail)

    def _shorten(self, tail: str) -> None:
        tokens = _blocks(tail)
        kind = tokens[0].type if tokens else ""
        source = tail.lstrip("\n").split("\n")
        lead = "".join(f"{line}\n" for line in source[: {"fence": 1, "table_open": 2}.get(kind, 0)])
        # The last whole line stays out of the draft, since it may be the one that closes a fence.
        cut = tail[: tail.rfind("\n") + 1].rstrip().rfind("\n") + 1
        if kind != "fence" and len(tail) <= _LONG_BLOCK:
            return
        if kind.endswith("list_open"):
            cut = last_start(tail, level=1) or cut
        if cut > len(lead):
            self._keep(self._render(tail[:cut]), cut, lead)
        elif kind == "paragraph_open":
            cut = tail.rfind(" ", len(tail) - 200, -1) + 1 or len(tail) - 1
            *whole, last = self._render(tail[:cut]) or [[]]
            space = " " if tail[cut - 1] == " " else ""
            self._keep(whole, cut, _PUNCTUATION.sub(r"\\\g<0>", text_of(last)) + space)

    def _keep(self, lines: list[Line], cut: int, lead: str) -> None:
        if cut > len(self._lead):
            self._draft += lines
            self._drafted += cut - len(self._lead)
            self._lead = lead


def _joined(before: list[Line], after: list[Line]) -> list[Line]:
    return [*before, [], *after] if before and after else before + after


def _blocks(text: str) -> "list[Token]":
    tokens: list[Token] = []
    parser().block.parse(clean(text), parser(), {}, tokens)
    return tokens


def last_start(text: str, level: int) -> int:
    """Where the last block at this level of nesting starts, or 0 if it is the first.

    An unfinished line does not count: `2` is a paragraph until it becomes the list item `2. Test`.
    """
    whole = text[: text.rfind("\n") + 1]
    starts = [token.map[0] for token in _blocks(whole) if token.level == level and token.map]
    return sum(len(line) + 1 for line in whole.split("\n")[: starts[-1]]) if len(starts) > 1 else 0
