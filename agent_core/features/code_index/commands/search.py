"""/search."""

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome
from jace.agent_core.events.display import Report
from jace.agent_core.events.search import Found
from jace.agent_core.features.code_index.feature import CodeSearch
from jace.agent_core.features.code_index.settings import SearchSettings


async def find_code(agent: Agent, query: str) -> Found:
    from jace.agent_core.features.code_index.sources import Project

    most = agent.config.table(SearchSettings).results
    return await agent.feature(CodeSearch).client.search(Project.of(agent.context()), query, most, agent.emit)


async def search(agent: Agent, query: str) -> Outcome:
    from jace.agent_core.features.code_index.report import hits_text

    if not query:
        return Outcome(Report(text="Say what to look for: /search QUERY"), action="search", data=Found(query=""))
    found = await find_code(agent, query)
    return Outcome(Report(text=f"{hits_text(found)}\n\n{found.note}".rstrip()), action="search", data=found)


COMMANDS = (Command("search", "Search the code by words or by name", search, "QUERY", topic="Code"),)
QUERIES = (find_code,)
