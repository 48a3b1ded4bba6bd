"""Finds the part of a page that is worth reading."""

import re
import warnings

from bs4 import BeautifulSoup, Tag

_NEVER_TEXT = ["script", "style", "template", "svg", "iframe", "canvas", "select", "title"]
_FURNITURE = {"nav", "noscript", "button", "dialog"}
_FURNITURE_CLASSES = {"headerlink", "hash-link", "header-anchor", "navheader", "navfooter", "sphinxsidebar"}
_LINE_NUMBERS = {"linenos", "lineno", "linenodiv", "gutter", "rouge-gutter", "line-numbers-rows"}
_FRAME_ROLES = ("banner", "contentinfo", "complementary")
_FRAME_NAME = re.compile(r"((site|page|main|top)[-_])?(sidebar|footer|nav(bar|igation)?|menu|ads?|cookie.*)")
_SHARE_TO_KEEP = 0.9
_SOME_PROSE = 100
_TOO_LONG_FOR_AN_ARTICLE = 60_000


def parse(html: str) -> BeautifulSoup:
    # Beautiful Soup warns of text that looks like XML or a URL, and a warning would be drawn over the screen.
    warnings.filterwarnings("ignore", module=r"bs4|jace\.agent_core\.web")
    return BeautifulSoup(re.sub(r"\r\n?", "\n", html), "lxml")


def main_content(soup: BeautifulSoup) -> Tag:
    """The main element; else the article or readability's pick, if it loses no code, table or much text; else all."""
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
    """The length of its text, with that of links counting for a tenth."""
    return _letters(tag) - sum(map(_letters, tag.find_all("a"))) * 9 // 10
