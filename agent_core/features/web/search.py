"""Asks a search service, and brings its answer into one shape."""

import asyncio
import html
import json
import re
from typing import Any

import httpx2
from msgspec import Struct

from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import ToolError
from jace.agent_core.features.web import stepfun
from jace.agent_core.features.web.download import HEADERS, certificates, json_object, read_up_to
from jace.agent_core.features.web.services import Service
from jace.agent_core.features.web.settings import WebSettings
from jace.agent_core.llm.addresses import checked_url
from jace.agent_core.llm.proxies import AsyncTransport
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.redact import redact
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message, local, marked

_ZHIPU_QUERY_CHARACTERS = 70
_ZHIPU_FOUND_NOTHING = "1703"
_HIGHLIGHT = re.compile(r"</?(?:b|em|strong|mark)>")
_ADVICE = {
    ("zhipu", 401): marked("Check GLM_API_KEY."),
    ("serpapi", 401): marked("Check SERPAPI_KEY."),
    ("serpapi", 429): marked("The hourly limit is reached, or the account has no searches left."),
    ("searxng", 403): marked("Its JSON format is off: add json to search.formats in its settings.yml."),
    ("searxng", 404): marked("Check SEARXNG_URL."),
    ("searxng", 429): marked("Its limiter allows programs only a few searches: set server.limiter to false."),
}


class Hit(Struct, frozen=True):
    title: str
    url: str
    snippet: str
    date: str


async def search(service: Service, query: str, count: int, runner: Runner) -> list[Hit]:
    ask = {"zhipu": _zhipu, "serpapi": _serpapi, "searxng": _searxng, "stepfun": _stepfun}[service.name]
    seconds = runner.config.table(WebSettings).timeout
    try:
        async with asyncio.timeout(seconds):
            rows = await ask(service, query, count, runner)
    except TimeoutError:
        raise ToolError(
            "The search by {name} timed out after {seconds:g} s.", name=service.name, seconds=seconds
        ) from None
    except (ToolError, httpx2.HTTPError) as error:
        said = Message.both(*(_without_keys(each(error) or repr(error), service, runner) for each in (str, local)))
        raise ToolError("The search by {name} failed: {said}", name=service.name, said=said) from None
    hits: dict[str, Hit] = {}
    for hit in (_hit(row) for row in rows if isinstance(row, dict)):
        if hit.url or hit.snippet:
            hits.setdefault(hit.url or hit.snippet, hit)
    return list(hits.values())[:count]


def _without_keys(said: str, service: Service, runner: Runner) -> str:
    said = redact(said, runner.config.secrets)
    return one_line(re.sub(rf"(?<!\w){re.escape(service.key)}(?!\w)", "[redacted]", said) if service.key else said, 500)


def _hit(row: dict[str, Any]) -> Hit:
    def first(*names: str) -> str:
        return one_line(next((row[name] for name in names if row.get(name) and isinstance(row[name], str)), ""), 2000)

    def words(*names: str) -> str:
        return one_line(html.unescape(_HIGHLIGHT.sub("", first(*names))), 2000)

    date = first("publish_date", "publishedDate", "date", "time")
    return Hit(words("title"), first("link", "url"), words("snippet", "content"), date[:30])


async def _zhipu(service: Service, query: str, count: int, runner: Runner) -> list[Any]:
    body = {
        "search_query": query[:_ZHIPU_QUERY_CHARACTERS],
        "search_engine": service.engine,
        "search_intent": False,
        "count": count,
    }
    headers = {"Authorization": f"Bearer {service.key}"}
    status, answer = await _request("POST", f"{service.url}/web_search", runner.config, json=body, headers=headers)
    if isinstance(error := answer.get("error"), dict) and str(error.get("code")) == _ZHIPU_FOUND_NOTHING:
        return []
    return _rows(service, status, answer, "search_result")


async def _serpapi(service: Service, query: str, count: int, runner: Runner) -> list[Any]:
    url = checked_url(service.url, "web.serpapi_url").removesuffix("/search.json") + "/search.json"
    parameters = {"engine": "google", "q": query, "num": count, "api_key": service.key}
    status, answer = await _request("GET", url, runner.config, params=parameters)
    if status == 200 and "hasn't returned any results" in str(answer.get("error")):
        return []
    return _rows(service, status, answer, "organic_results")


async def _searxng(service: Service, query: str, count: int, runner: Runner) -> list[Any]:
    url = checked_url(service.url, "SEARXNG_URL").partition("?")[0].removesuffix("/search") + "/search"
    status, answer = await _request("GET", url, runner.config, params={"q": query, "format": "json"})
    rows = _rows(service, status, answer, "results")
    if not rows and (silent := answer.get("unresponsive_engines")):
        raise ToolError("its engines did not answer: {dumps}", dumps=json.dumps(silent, ensure_ascii=False))
    return rows


async def _stepfun(service: Service, query: str, count: int, runner: Runner) -> list[Any]:
    text = await stepfun.call(service, "web_search", {"query": query}, runner)
    rows = json_object(text).get("results")
    return rows if isinstance(rows, list) else [{"content": part} for part in text.split("\n\n")]


async def _request(method: str, url: str, config: Config, **options: Any) -> tuple[int, dict[str, Any]]:
    """Ask the search server. The user named it, so the rule on addresses does not apply."""
    verify = await asyncio.to_thread(certificates)
    headers = {**HEADERS, "Accept": "application/json"}
    try:
        client = httpx2.AsyncClient(transport=AsyncTransport(verify), headers=headers, timeout=None)
        async with client, client.stream(method, url, follow_redirects=True, **options) as response:
            return response.status_code, json_object(await read_up_to(response, config.table(WebSettings).max_bytes))
    except httpx2.ConnectError as error:
        raise ToolError("{url} cannot be reached ({error}).", url=url, error=error) from None
    except (ValueError, httpx2.InvalidURL) as error:
        raise ToolError("its URL or key is not usable ({error}).", error=error) from None


def _rows(service: Service, status: int, answer: dict[str, Any], name: str) -> list[Any]:
    error, rows = answer.get("error") or "", answer.get(name) or []
    if isinstance(error, dict):
        error = f"{error.get('message', '')} (code {error.get('code')})"
    if status != 200 or error:
        raise ToolError(
            Message.joined(" ", [f"HTTP {status}.", str(error)[:300], Message(_ADVICE.get((service.name, status), ""))])
        )
    if not answer or not isinstance(rows, list):
        raise ToolError("its answer is not the JSON of a search. Check its URL.")
    return rows
