"""The web page: its files, and a model's Markdown as HTML that runs nothing and loads nothing."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Header, HTTPException
from fastapi.responses import FileResponse, HTMLResponse
from markdown_it import MarkdownIt
from markdown_it.common.utils import escapeHtml
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from jace.agent_core.text.language import language_for
from jace.app.server.problems import Json
from jace.app.server.threads import AllThreads
from jace.widgets.render.markdown import JOINER, allow_chinese_emphasis

_MOST_COLOURED = 20_000
_FILES = {path.name: path for path in (Path(__file__).parent.parent / "static").iterdir()}
# Not from the system's table: Windows may call a script plain text, which a browser refuses to run.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_TYPES[".json"] = "application/json"
router = APIRouter()


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return re.match(r"https?://|mailto:", url, re.IGNORECASE) is not None


class _Renderer(RendererHTML):
    def link_open(self, tokens: Sequence[Token], at: int, *_: Any) -> str:
        return _link(tokens[at].attrs["href"])

    def image(self, tokens: Sequence[Token], at: int, *_: Any) -> str:
        """Show an image as a link, since loading it would tell its host whatever its address holds."""
        return f"{_link(tokens[at].attrs['src'])}{escapeHtml(f'[image: {tokens[at].content}]')}</a>"

    def td_open(self, tokens: Sequence[Token], at: int, *_: Any) -> str:
        """Align a cell with a class, because the page's policy forbids `style` attributes."""
        side = str(tokens[at].attrs.get("style", "left")).removeprefix("text-align:")
        return f'<{tokens[at].tag} class="{side}">'

    th_open = td_open


def html(text: str) -> str:
    return str(_parser().render(text)).replace(JOINER, "")


@cache
def _parser() -> MarkdownIt:
    options = {"html": False, "breaks": True, "highlight": _coloured}
    markdown = _Markdown("js-default", options, renderer_cls=_Renderer)
    markdown.core.ruler.before("inline", "chinese_emphasis", allow_chinese_emphasis)
    return markdown


def _link(address: object) -> str:
    shown = escapeHtml(str(address))
    return f'<a href="{shown}" title="{shown}" target="_blank" rel="noopener noreferrer">'


def _coloured(code: str, language: str, _: str) -> str:
    """Code as highlighted HTML. An empty result leaves the code plain."""
    try:
        lexer = get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return ""
    formatter = HtmlFormatter(nowrap=True, classprefix="t-")
    return highlight(code, lexer, formatter) if len(code) <= _MOST_COLOURED else ""


@router.head("/health", include_in_schema=False)
@router.head("/actuator/health", include_in_schema=False)
@router.get("/health", openapi_extra={"security": []})
@router.get("/actuator/health", openapi_extra={"security": []})
async def health() -> dict[str, str]:
    """Says that the server is up. It needs no key."""
    return {"status": "UP"}


@router.head("/", include_in_schema=False)
@router.get("/", include_in_schema=False)
async def index(threads: AllThreads, accept_language: Annotated[str, Header()] = "") -> HTMLResponse:
    """With `ui.language = "auto"`, the page is Chinese if the browser's language or the server's locale is."""
    setting, page = threads.config.settings.ui.language, _FILES["index.html"].read_text(encoding="utf-8")
    chosen = {language_for(setting, each) for each in (threads.config.origin.environ, {"LANG": accept_language})}
    return HTMLResponse(page.replace('lang="en"', 'lang="zh-Hans"') if "zh" in chosen else page)


@router.get("/static/{name}", include_in_schema=False)
async def static(name: str) -> FileResponse:
    if not (path := _FILES.get(name)):
        raise HTTPException(404)
    return FileResponse(path, media_type=_TYPES.get(path.suffix))


@router.post("/page/markdown", include_in_schema=False)
def render(texts: list[str]) -> Json:
    return Json([html(text) for text in texts])
