"""Chooses who searches and who fetches, from the settings, and tells whether a message is about recent events."""

import re

from msgspec import Struct

from jace.agent_core.errors import SettingsError
from jace.agent_core.features.web.settings import WebSettings
from jace.agent_core.llm import platforms
from jace.agent_core.llm.addresses import host_of
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.settings.confidential import Confidential
from jace.agent_core.settings.config import Config
from jace.agent_core.text.language import Message, marked
from jace.agent_core.text.regex import regex

_NEEDS = {
    "zhipu": "GLM_API_KEY",
    "serpapi": "SERPAPI_KEY",
    "searxng": "SEARXNG_URL",
    "stepfun": marked("a StepFun model and its key"),
}
_LONGEST = 200
_QUESTION = regex(
    r"[?？]\s*$|^\s*(what|who|when|where|which|how|did|has|is|are|any|tell me)\b|什么|哪|谁|多少|怎么样|如何|吗|是否",
    re.IGNORECASE,
)
_RECENT = regex(
    r"\b(latest|newest|recent(ly)?|today|tonight|yesterday|right now|last night|(this|last) (week|month|year)|news)\b"
    r"|最新|最近|今天|今日|昨天|本周|这周|上周|今年|近期|新闻",
    re.IGNORECASE,
)
_EVENT = regex(
    r"\b(news|happen\w*|releas\w+|version|announc\w+|launch\w*|w[io]n|score|weather|prices?|election|developments)\b"
    r"|新闻|消息|发生|发布|版本|进展|动态|比赛|冠军|天气|价格|股价|汇率",
    re.IGNORECASE,
)
_OWN_WORK = regex(
    r"[`@\n/\\]|\b[\w-]+\.(?!js\b)[a-z]{1,4}\b|\b(my|our|we|i|you|here|commits?|branch|repo\w*|project|files?|tests?"
    r"|logs?|function|code(base)?|build)\b|我|你|项目|仓库|提交|分支|文件|代码|测试|日志|函数",
    re.IGNORECASE | re.ASCII,
)


class Service(Confidential, Struct, frozen=True):
    name: str
    url: str
    key: str = ""
    engine: str = ""


def searchers(config: Config, endpoint: Endpoint | None) -> list[Service]:
    """The search services to try: one, or StepFun and one to fall back on.

    No other falls back, since that would take a query from the user's own server to one that charges.
    """
    web = config.table(WebSettings)
    zhipu = _zhipu(config, endpoint)
    present = [
        # A key that may be there for the model alone comes after what can only be meant for search.
        zhipu if web.zhipu_engine else None,
        Service("serpapi", web.serpapi_url, web.serpapi_key) if web.serpapi_key else None,
        Service("searxng", web.searxng_url) if web.searxng_url else None,
        zhipu,
    ]
    chosen = [service for service in present if service and web.search_provider in ("auto", "stepfun", service.name)]
    return [*filter(None, [stepfun(config, endpoint)]), *chosen[:1]]


def stepfun(config: Config, endpoint: Endpoint | None) -> Service | None:
    web = config.table(WebSettings)
    if web.search_provider in ("auto", "stepfun") and endpoint and endpoint.series == "step" and endpoint.api_key:
        # The model's own URL decides the region, and whether the plan or the account pays.
        return Service("stepfun", web.stepfun_url or f"{endpoint.base_url}/mcp/web_search/mcp", endpoint.api_key)
    return None


def how_to_get_search(config: Config) -> Message:
    chosen = config.table(WebSettings).search_provider
    source = config.sources.get("web.search_provider", "SEARCH_PROVIDER")
    if chosen == "off":
        return Message("Web search is turned off by {source}.", source=source)
    if chosen in _NEEDS:
        return Message(
            "Web search is off: {source} chooses {chosen}, which needs {needs}.",
            source=source,
            chosen=chosen,
            needs=Message(_NEEDS[chosen]),
        )
    return Message("Web search is off. To get it, set GLM_API_KEY, SERPAPI_KEY or SEARXNG_URL, or use a StepFun model.")


def _zhipu(config: Config, endpoint: Endpoint | None) -> Service | None:
    named = [name for name, table in config.settings.platforms.items() if table.series == "glm"]
    places = []
    for name in ("glm", *named):
        try:
            place = platforms.platform(config, name)
        except SettingsError:
            continue
        places.append((place.base_url, place.api_key))
    if endpoint and endpoint.platform == "glm":
        places.insert(0, (endpoint.base_url, endpoint.api_key))
    for url, key in places:
        if key:
            usual = "search-prime" if host_of(url) == "api.z.ai" else "search_std"
            return Service("zhipu", url, key, config.table(WebSettings).zhipu_engine or usual)
    return None


def is_about_recent_events(text: str) -> bool:
    """Whether to search first. The message is the query, so one about the user's work never counts."""
    text = text.strip()
    if len(text) > _LONGEST or _OWN_WORK.search(text):
        return False
    return all(pattern.search(text) for pattern in (_QUESTION, _RECENT, _EVENT))
