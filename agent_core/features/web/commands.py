"""/web, and the note in /help on how to get web search."""

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome
from jace.agent_core.events.display import Report
from jace.agent_core.features.web.feature import Web
from jace.agent_core.features.web.services import how_to_get_search
from jace.agent_core.features.web.settings import WebSettings
from jace.agent_core.text import count, duration


def help_note(agent: Agent) -> str:
    return "" if agent.feature(Web).searchers() else how_to_get_search(agent.config)


def _proxies() -> str:
    import httpx2

    from jace.agent_core.llm.proxies import proxy_of

    try:
        return ", ".join(dict.fromkeys(str(each) for each in map(proxy_of, ("https", "http")) if each)) or "none"
    except httpx2.ProxyError as error:
        return str(error)


async def web(agent: Agent, _: str) -> Outcome:
    settings = agent.config.table(WebSettings)
    rows = (
        ("Search", ", then ".join(service.name for service in agent.feature(Web).searchers()) or help_note(agent)),
        ("Search first", "on" if settings.search_first else "off"),
        ("Your own servers", ", ".join(settings.allow_hosts) or "none (web.allow_hosts)"),
        ("Proxy", "web.proxy" if settings.proxy else _proxies()),
        (
            "Limits",
            f"{duration(settings.timeout)}, {settings.max_bytes / 2**20:.3g} MB,"
            f" {count(settings.fetches_per_minute, 'fetch', 'fetches')} a minute",
        ),
    )
    return Outcome(Report(title="Web", rows=rows))


COMMANDS = (Command("web", "Show who searches the web, and what may be fetched", web, topic="Extensions"),)
