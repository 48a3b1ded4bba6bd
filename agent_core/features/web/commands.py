"""/web, and the note in /help on how to get web search."""

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome
from jace.agent_core.events.display import Report
from jace.agent_core.features.web.feature import Web
from jace.agent_core.features.web.services import how_to_get_search
from jace.agent_core.features.web.settings import WebSettings
from jace.agent_core.text import local_duration
from jace.agent_core.text.language import local, plural, tr


def help_note(agent: Agent) -> str:
    return "" if agent.feature(Web).searchers() else how_to_get_search(agent.config).local


def _proxies() -> str:
    import httpx2

    from jace.agent_core.llm.proxies import proxy_of

    try:
        return ", ".join(dict.fromkeys(local(each) for each in map(proxy_of, ("https", "http")) if each)) or tr("none")
    except httpx2.ProxyError as error:
        return local(error)


async def web(agent: Agent, _: str) -> Outcome:
    settings = agent.config.table(WebSettings)
    rows = (
        (
            tr("Search"),
            tr(", then ").join(service.name for service in agent.feature(Web).searchers()) or help_note(agent),
        ),
        (tr("Search first"), tr("on" if settings.search_first else "off")),
        (tr("Your own servers"), ", ".join(settings.allow_hosts) or tr("none (web.allow_hosts)")),
        (tr("Proxy"), "web.proxy" if settings.proxy else _proxies()),
        (
            tr("Limits"),
            tr(
                "{duration}, {n:.3g} MB, {fetchs} a minute",
                duration=local_duration(settings.timeout),
                n=settings.max_bytes / 2**20,
                fetchs=plural("{n} fetch", "{n} fetches", settings.fetches_per_minute),
            ),
        ),
    )
    return Outcome(Report(title=tr("Web"), rows=rows))


COMMANDS = (Command("web", "Show who searches the web, and what may be fetched", web, topic="Extensions"),)
