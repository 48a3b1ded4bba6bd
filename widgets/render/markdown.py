"""Markdown as lines."""

import re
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
    from markdown_it.tree import SyntaxTreeNode as Node

_EMPHASIS = {"strong": Style(bold=True), "em": Style(italic=True), "s": Style(strike=True)}
_BULLETS = "•◦"
_LISTS = ("bullet_list", "ordered_list")
_NARROWEST_INDENTED = 12
_JOINER = "\u2060"
_STARS_AT_PUNCTUATION = re.compile(r"(?<=[，。、；：？！）」』》】”])(?=\*\*\w)|(?<=\w\*\*)(?=[（「『《【“])")


def markdown_lines(text: str, width: int, palette: Palette) -> list[Line]:
    from markdown_it.tree import SyntaxTreeNode

    return _Page(palette).blocks(SyntaxTreeNode(parser().parse(clean(text))), width, ink(palette.text))


@cache
def parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # HTML and link definitions are off because they would hide text, such as `List<String>`.
    markdown = MarkdownIt("commonmark", {"html": False, "maxNesting": 100})
    markdown.enable(["table", "strikethrough"]).disable("reference")
    markdown.core.ruler.before("inline", "chinese_emphasis", _allow_chinese_emphasis)
    return markdown


def _allow_chinese_emphasis(state: "StateCore") -> None:
    """CommonMark wants a space after `**注意：**`, and Chinese has none. An invisible letter satisfies it."""
    for token in state.tokens:
        if token.type == "inline":
            token.content = _STARS_AT_PUNCTUATION.sub(_JOINER, token.content)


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
            first, *others = clean(text).replace(_JOINER, "").split("\n")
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
