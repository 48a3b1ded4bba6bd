"""Gets documents for one session: within the rate limit and the rules, and kept a while for reading on."""

import math
import time
from collections import deque
from functools import partial

import httpx2

from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import ToolError
from jace.agent_core.events import Notice
from jace.agent_core.events.questions import Confirm
from jace.agent_core.features.web.download import download, is_public, json_object, parse_url
from jace.agent_core.features.web.reading import Document, read
from jace.agent_core.features.web.services import stepfun
from jace.agent_core.features.web.settings import WebSettings
from jace.agent_core.features.web.stepfun import call
from jace.agent_core.policy.action import Action
from jace.agent_core.text import printable
from jace.agent_core.tools.base import RunContext

_DOCUMENTS_KEPT = 12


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
            raise ToolError(f"The rate limit of {limit} fetches a minute is reached. The next is possible in {wait} s.")
        self._fetched_at.append(now)


async def _through_stepfun(url: httpx2.URL, context: RunContext, runner: Runner) -> Document | None:
    """Fetch through StepFun, which is never told of the user's own servers, nor of a password."""
    service = stepfun(context.config, context.endpoint)
    if not service or url.userinfo or not await is_public(url):
        return None
    try:
        text = await call(service, "web_fetch", {"url": str(url)}, runner)
    except ToolError as error:
        context.emit(Notice(text=f"StepFun did not fetch the page, so Jace does: {error}"))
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
        raise ToolError(f"Refused: {source} redirects to {target}. {verdict.reason}")
    if verdict.outcome == "ask" and source.host.removeprefix("www.") != target.host.removeprefix("www."):
        question = Confirm(topic="redirect", title="Follow a redirect to another site?", text=f"{source}\n→ {target}")
        if (await context.asker.ask(question, context.emit)).choice != "yes":
            raise ToolError(f"{source} redirects to {target}, and fetching from that site was not approved.")
