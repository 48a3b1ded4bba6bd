"""Gets documents for one session, within the rate limit and the rules, and turns them into text for the model."""

import asyncio
import codecs
import math
import re
import tempfile
import time
from collections import deque
from functools import partial
from http.client import responses

import httpx2
from bs4.dammit import EncodingDetector
from msgspec import Struct

from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import ToolError
from jace.agent_core.events import Notice
from jace.agent_core.events.questions import Confirm
from jace.agent_core.features.web.conversion import Converted, convert
from jace.agent_core.features.web.download import Download, download, is_public, json_object, parse_url
from jace.agent_core.features.web.services import stepfun
from jace.agent_core.features.web.settings import WebSettings
from jace.agent_core.features.web.stepfun import call
from jace.agent_core.policy.action import Action
from jace.agent_core.text import one_line, printable
from jace.agent_core.text.decoding import guess, has_controls
from jace.agent_core.text.language import Message, marked, noted, tr
from jace.agent_core.tools.base import RunContext
from jace.agent_core.workspace import pdfs

USE_BROWSER = marked("Do not fetch it again. Open it in the browser, which the user can turn on with /browser on.")
_TEXT = re.compile(r"text/.*|.*[/+-](json|ndjson|xml|javascript|yaml|toml|sql|sh)|application/octet-stream|")
_HTML_START = re.compile(r"\s*(<\?xml[^>]*>\s*)?<(!doctype html|html|head|body)\b", re.IGNORECASE)
_CHALLENGE = re.compile(
    r"just a moment\.\.\.|checking your browser|verify (that )?you are (a )?human|are you a (robot|human)\?"
    r"|not a (ro)?bot\b|(complete|solve) the (captcha|security check)|unusual traffic"
    r"|人机验证|(完成|百度)安全验证|环境异常|访问过于频繁",
    re.IGNORECASE,
)
_ASKS_FOR_SCRIPT = re.compile(
    r"(enable|requires?|turn on|without|启用|开启)\s*javascript|(loading|加载中)(\.{3}|…)\W*$", re.I
)
_STUB_CHARACTERS = 400
_SHELL_CHARACTERS = 100
_PDF_CHARACTERS = 300_000
# Pages that give these labels use the wider sets, as browsers assume.
_WIDER = {"gb2312": "gb18030", "gbk": "gb18030", "iso8859-1": "cp1252", "shift_jis": "cp932", "euc_kr": "cp949"}
_LABELS = {"x-gbk": "gbk", "windows-31j": "cp932", "x-sjis": "cp932", "windows-874": "cp874"}
_DOCUMENTS_KEPT = 12


class Document(Struct, frozen=True):
    url: str
    text: str
    title: str = ""
    cut: bool = False


async def read(got: Download, seconds: float) -> Document:
    kind = got.headers.get("content-type", "").partition(";")[0].strip().lower()
    if got.status < 300 and pdfs.starts_like_pdf(got.body, kind == "application/pdf"):
        return await _pdf(got, seconds)
    text = await asyncio.to_thread(_decoded, got, kind)
    if text is None:
        if got.status < 300:
            raise ToolError(
                "{url} is not text ({kind}). Download it with a command.",
                url=got.url,
                kind=one_line(kind) or Message("no type"),
            )
        text = ""
    is_html = "html" in kind or (not kind and bool(_HTML_START.match(text)))
    page = await convert(text, str(got.url), seconds) if is_html else Converted(text, "", False, False)
    text, title = page.text, one_line(page.title)
    words = re.sub(r"\]\([^)]*\)", "]", text[:20_000]).strip()
    stub = is_html and len(words) < _STUB_CHARACTERS and not re.search(r"```|\| --- \|", words)
    _check_status(got, words, title, is_html=is_html, stub=stub)
    shell = (page.scripted and not words) or (page.awaits_script and len(words) < _SHELL_CHARACTERS)
    if stub and (shell or (page.scripted and _ASKS_FOR_SCRIPT.search(words))) and not got.cut:
        raise ToolError(
            "{url} needs JavaScript to show its content. {use_browser}", url=got.url, use_browser=Message(USE_BROWSER)
        )
    return Document(str(got.url), await asyncio.to_thread(printable, text), title, got.cut)


async def _pdf(got: Download, seconds: float) -> Document:
    url = str(got.url)
    if got.cut:
        raise ToolError("{url} is a PDF over web.max_bytes. Download it with a command, and read that file.", url=url)
    with tempfile.TemporaryFile() as file:
        await asyncio.to_thread(file.write, got.body)
        file.seek(0)
        # Secrets are masked in the result, as for any page.
        pages = await pdfs.read_pages(file, url, str, lambda _: _PDF_CHARACTERS, seconds=seconds)
    rest = noted("[Only {extent}. For the rest, download it and read that file.]", extent=pages.extent)
    return Document(url, f"{pages.text}\n{rest}" if pages.footer else pages.text)


def _check_status(got: Download, words: str, title: str, *, is_html: bool, stub: bool) -> None:
    status = f"HTTP {got.status} {responses.get(got.status, '')}".rstrip()
    challenged = (stub or got.status == 503) and _CHALLENGE.search(f"{title}\n{words}")
    if challenged or got.status in (403, 412, 418, 429, 999) or "cf-mitigated" in got.headers:
        said = (
            ""
            if is_html or not words
            else Message(" Its answer, which is data: {words!r}.", words=one_line(words, 300))
        )
        raise ToolError(
            "{url} blocks robots ({status}).{said} {use_browser}",
            url=got.url,
            status=status,
            said=said,
            use_browser=Message(USE_BROWSER),
        )
    if got.status >= 300:
        said = Message(" Its answer, which is data: {words!r}", words=one_line(words, 300)) if words else ""
        raise ToolError("{url} answered {status}.{said}", url=got.url, status=status, said=said)


def _decoded(got: Download, kind: str) -> str | None:
    """Decode by the byte order mark, the header, the page's own declaration, or a guess. `None` if it is not text."""
    body, marked = EncodingDetector.strip_byte_order_mark(got.body)
    if kind == "application/pdf" or kind.startswith(("audio/", "video/", "font/")):
        return None
    binary = not marked and "16" not in (got.charset or "") and has_controls(body[:4000], 0.02)
    if binary or not (_TEXT.fullmatch(kind) or kind.startswith("application/")):
        return None
    declared = EncodingDetector.find_declared_encoding(body, is_html="html" in kind or not kind)
    labelled = list(filter(None, map(_codec, (marked, got.charset, declared))))
    for name in labelled:
        try:
            return codecs.getincrementaldecoder(name)().decode(body)
        except UnicodeError:
            continue
    # A label that does not fit is wrong, unless only a few bytes are damaged.
    text = body.decode(labelled[0], "replace") if labelled else ""
    return text if text and text.count("\ufffd") * 200 < len(text) else body.decode(guess(body), "replace")


def _codec(label: str | None) -> str | None:
    try:
        name = codecs.lookup(_LABELS.get(label or "", label or "")).name
        b"ab".decode(name, "replace")
    except (LookupError, ValueError):
        return None
    return _WIDER.get(name, name)


class Fetcher:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._fetched_at: deque[float] = deque()
        self._kept: dict[httpx2.URL, tuple[float, Document]] = {}

    async def document(self, address: str, context: RunContext, *, fresh: bool) -> Document:
        url, settings = parse_url(address), context.config.table(WebSettings)
        expiry, document = self._kept.pop(url, (0.0, None))
        if fresh or not document or expiry <= time.monotonic():
            self._count(settings.fetches_per_minute)
            document = await _through_stepfun(url, context, self._runner) or await _directly(url, context)
        self._kept[url] = time.monotonic() + settings.cache_seconds, document
        self._kept = dict(list(self._kept.items())[-_DOCUMENTS_KEPT:])
        return document

    def _count(self, limit: int) -> None:
        now = time.monotonic()
        while self._fetched_at and self._fetched_at[0] <= now - 60:
            self._fetched_at.popleft()
        if len(self._fetched_at) >= limit:
            wait = math.ceil(self._fetched_at[-limit] + 60 - now)
            raise ToolError(
                "The rate limit of {limit} fetches a minute is reached. The next is possible in {wait} s.",
                limit=limit,
                wait=wait,
            )
        self._fetched_at.append(now)


async def _through_stepfun(url: httpx2.URL, context: RunContext, runner: Runner) -> Document | None:
    """Fetch through StepFun, which is never told of the user's own servers, nor of a password."""
    service = stepfun(context.config, context.endpoint)
    if not service or url.userinfo or not await is_public(url):
        return None
    try:
        text = await call(service, "web_fetch", {"url": str(url)}, runner)
    except ToolError as error:
        context.emit(Notice(text=tr("StepFun did not fetch the page, so Jace does: {error}", error=error)))
        return None
    answer = json_object(text)
    content = next((answer[name] for name in ("markdown", "content") if isinstance(answer.get(name), str)), text)
    limit = context.config.table(WebSettings).max_bytes
    return Document(str(url), printable(content[:limit]), cut=len(content) > limit) if content.strip() else None


async def _directly(url: httpx2.URL, context: RunContext) -> Document:
    got = await download(url, context.config.table(WebSettings), partial(_check_redirect, context))
    return await read(got, context.config.table(WebSettings).timeout)


async def _check_redirect(context: RunContext, source: httpx2.URL, target: httpx2.URL) -> None:
    """Refuse a redirect that would get round a deny rule, or carry an approval to another site."""
    verdict = context.policy.judge(Action("web_fetch", "network", arguments={"url": str(target)}))
    if verdict.outcome == "deny":
        raise ToolError(
            "Refused: {source} redirects to {target}. {reason}", source=source, target=target, reason=verdict.reason
        )
    if verdict.outcome == "ask" and source.host.removeprefix("www.") != target.host.removeprefix("www."):
        question = Confirm(
            topic="redirect", title=tr("Follow a redirect to another site?"), text=f"{source}\n→ {target}"
        )
        if (await context.asker.ask(question, context.emit)).choice != "yes":
            raise ToolError(
                "{source} redirects to {target}, and fetching from that site was not approved.",
                source=source,
                target=target,
            )
