"""Finds the part of a page that is worth reading, and writes it as Markdown with its code and tables intact."""

import re
import warnings
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any
from urllib.parse import urljoin

from bs4 import BeautifulSoup
from bs4.element import NavigableString, Tag
from markdownify import MarkdownConverter

from jace.agent_core.text import backticks

_NEVER_TEXT = ["script", "style", "template", "svg", "iframe", "canvas", "select", "title"]
_FURNITURE = {"nav", "noscript", "button", "dialog"}
_FURNITURE_CLASSES = {"headerlink", "hash-link", "header-anchor", "navheader", "navfooter", "sphinxsidebar"}
_LINE_NUMBERS = {"linenos", "lineno", "linenodiv", "gutter", "rouge-gutter", "line-numbers-rows"}
_FRAME_ROLES = ("banner", "contentinfo", "complementary")
_FRAME_NAME = re.compile(r"((site|page|main|top)[-_])?(sidebar|footer|nav(bar|igation)?|menu|ads?|cookie.*)")
_SHARE_TO_KEEP = 0.9
_SOME_PROSE = 100
_TOO_LONG_FOR_AN_ARTICLE = 60_000
_LANGUAGE = re.compile(r"(?:language|lang|highlight-source|highlight)-([\w+#.-]+)")
_NO_LANGUAGE = ("default", "none", "text", "plaintext")
_WIDEST_SPAN = 50


def parse(html: str) -> BeautifulSoup:
    # Beautiful Soup warns of text that looks like XML or a URL, and a warning would be drawn over the screen.
    warnings.filterwarnings("ignore", module=r"bs4|jace\.agent_core\.web")
    return BeautifulSoup(re.sub(r"\r\n?", "\n", html), "lxml")


def main_content(soup: BeautifulSoup) -> Tag:
    """The main element; else the article or readability's pick, if that loses little; else the whole page."""
    body = soup.body or soup
    for tag in body.find_all(_is_clutter):
        tag.extract()
    main = max(body.select("main, [role=main]"), key=_prose, default=None)
    if main and _prose(main):
        return main
    for tag in body.find_all(_is_frame):
        tag.extract()
    # A page of many articles, or one whose only article is a teaser, has its content elsewhere too.
    article = max(body.find_all("article"), key=_prose, default=None)
    if article and _keeps(article, body):
        return article
    picked = _readable(body) if _SOME_PROSE < _letters(body) < _TOO_LONG_FOR_AN_ARTICLE else None
    return picked if picked and _keeps(picked, body) else body


def _is_clutter(tag: Tag) -> bool:
    classes = set(tag.get_attribute_list("class"))
    if tag.name in _NEVER_TEXT or classes & _FURNITURE_CLASSES:
        return True
    if classes & _LINE_NUMBERS and not tag.get_text().strip("0123456789 \n"):
        return True
    if tag.name == "button" and (tag.get("role") == "tab" or tag.has_attr("aria-expanded")):
        return False
    # What is hidden may be a tab with the same example in another language.
    unseen = tag.name in _FURNITURE or tag.get("role") in ("navigation", "search") or tag.has_attr("hidden")
    return unseen and not tag.find(["pre", "table", "main"])


def _is_frame(tag: Tag) -> bool:
    names = (*tag.get_attribute_list("class"), *tag.get_attribute_list("id"))
    named = tag.name in ("div", "ul") and any(map(_FRAME_NAME.fullmatch, names))
    framing = named or tag.name in ("footer", "aside") or tag.get("role") in _FRAME_ROLES
    return framing and not tag.find_parent(["article", "section"]) and not tag.find(["pre", "table", "h1"])


def _readable(body: Tag) -> Tag | None:
    from readability import Document
    from readability.readability import Unparseable

    try:
        return parse(Document(str(body)).summary(html_partial=True))
    except (Unparseable, RecursionError):
        return None


def _keeps(part: Tag, whole: Tag) -> bool:
    blocks = ["pre", "table", "dt", "h2"]
    return (
        len(part.find_all(blocks)) >= len(whole.find_all(blocks))
        and _prose(part) >= _prose(whole) * _SHARE_TO_KEEP
        # On an index, the links are the content.
        and _letters(part) * 3 >= _letters(whole)
    )


def _letters(tag: Tag) -> int:
    return sum(map(len, tag.stripped_strings))


def _prose(tag: Tag) -> int:
    """How much prose an element has: the length of its text, with that of links counting for a tenth."""
    return _letters(tag) - sum(map(_letters, tag.find_all("a"))) * 9 // 10


def to_markdown(content: Tag, bases: tuple[str, ...]) -> str:
    """Convert HTML. Links are resolved against `bases`, each of which is relative to the one before."""
    try:
        return _Converter(bases).process_tag(content, set()).strip()
    except RecursionError:
        return content.get_text()


class _Converter(MarkdownConverter):
    def __init__(self, bases: tuple[str, ...]) -> None:
        plain: dict[str, Any] = {
            "escape_underscores": False,
            "escape_asterisks": False,
            "wrap": True,
            "wrap_width": None,
        }
        super().__init__(heading_style="atx", bullets="-", **plain)
        self._bases = bases

    def process_tag(self, node: Tag, parent_tags: set[str]) -> str:
        match node.name:
            case "pre":
                return _code_block(node)
            case "table":
                return self._table(node, parent_tags)
            case "a":
                node.attrs = {"href": self._link(str(node.get("href", "")))}
                if node.find(["pre", "table"]):
                    node.name = "div"
            case "img":
                source, words = self._link(str(node.get("src", ""))), " ".join(str(node.get("alt", "")).split())
                return f"![{words}]({source})" if words and source else words
            case "dt" | "dd" | "summary":
                # Markdown has no definition lists, and would take their indented text for code.
                node.name = "div"
            case "code" | "kbd" | "samp" | "b" | "strong" | "i" | "em" if node.find("pre"):
                node.name = "div"
            case "i" | "em" if "*" in node.get_text():
                node.name = "span"
            case "sup" if not node.find("a"):
                return f"^{node.get_text()}"
        text: str = super().process_tag(node, parent_tags)  # type: ignore[misc]
        return text

    def _link(self, target: str) -> str:
        """A link's address, or nothing for a place on the same page, which would only cost tokens."""
        try:
            url = reduce(urljoin, (*self._bases, target.strip()))
        except ValueError:
            return ""
        if not target or url.partition("#")[0] == self._bases[0] or not url.startswith(("http:", "https:", "mailto:")):
            return ""
        return url.replace(" ", "%20").replace("(", "%28").replace(")", "%29")

    def _table(self, table: Tag, parent_tags: set[str]) -> str:
        def inside(cell: Tag) -> str:
            cell.name = "div"
            return self.process_tag(cell, parent_tags).strip()

        sections = [table, *table.find_all(["thead", "tbody", "tfoot"], recursive=False)]
        rows = [row for section in sections for row in section.find_all("tr", recursive=False)]
        cells = [found for row in rows if (found := row.find_all(["td", "th"], recursive=False))]
        # A cell of a Markdown table cannot hold a code block, so such a table is written a cell at a time.
        if not cells or table.find(["pre", "table"]) or len(table.find_all(["td", "th"])) > sum(map(len, cells)):
            for part in [*sections[1:], *rows, *(cell for row in cells for cell in row)]:
                part.name = "div"
            return f"\n\n{inside(table)}\n\n"
        caption = table.find("caption")
        headed = rows[0].parent is not None and (rows[0].parent.name == "thead" or cells[0][-1].name == "th")
        grid = _grid(cells, lambda cell: re.sub(r"\s*\n\s*", "<br>", inside(cell)).replace("|", r"\|"))
        width = max(map(len, grid))
        head = grid.pop(0) if headed else []
        lines = [f"| {' | '.join(row + [''] * (width - len(row)))} |" for row in (head, ["---"] * width, *grid)]
        return "\n\n" + (f"{inside(caption)}\n\n" if caption else "") + "\n".join(lines) + "\n\n"


def _grid(rows: Sequence[Sequence[Tag]], text_of: Callable[[Tag], str]) -> list[list[str]]:
    """A table's cells. One that spans rows is repeated in each, so that every row reads by itself."""
    grid: list[dict[int, str]] = [{} for _ in rows]
    for number, row in enumerate(rows):
        column = 0
        for cell in row:
            while column in grid[number]:
                column += 1
            texts = [text_of(cell), *[""] * (_span(cell, "colspan") - 1)]
            for below in grid[number : number + _span(cell, "rowspan")]:
                below.update(enumerate(texts, column))
    return [[row.get(column, "") for column in range(max(row) + 1)] for row in grid]


def _span(cell: Tag, name: str) -> int:
    digits = re.match(r"\s*([0-9]{1,4})", str(cell.get(name, "")))
    return min(max(int(digits[1]), 1), _WIDEST_SPAN) if digits else 1


def _code_block(pre: Tag) -> str:
    code = _code(pre).strip("\n").replace("\xa0", " ")
    if not code.strip():
        return ""
    fence = backticks(code)
    return f"\n\n{fence}{_language(pre)}\n{code}\n{fence}\n\n"


def _code(tag: Tag) -> str:
    """A code block's text. Some highlighters end lines with a `br`, or wrap each in an element."""
    text = ""
    for child in tag.children:
        if isinstance(child, Tag):
            text += "\n" if child.name == "br" else _code(child)
            after = child.next_sibling
            ended = text.endswith("\n") or (isinstance(after, NavigableString) and after.startswith("\n"))
            if not ended and (child.name in ("div", "p", "li", "tr") or "line" in child.get_attribute_list("class")):
                text += "\n"
        elif type(child) is NavigableString:
            text += child
    return text


def _language(pre: Tag) -> str:
    for tag in filter(None, (pre.code, pre, pre.parent, pre.parent and pre.parent.parent)):
        stated = [f"lang-{tag[name]}" for name in ("data-lang", "data-language") if tag.has_attr(name)]
        for name in (*stated, *tag.get_attribute_list("class")):
            if (found := _LANGUAGE.fullmatch(name)) and found[1] not in _NO_LANGUAGE:
                return found[1]
    return ""
