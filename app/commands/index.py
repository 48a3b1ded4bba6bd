"""/index."""

from jace.agent_core.agent import Agent
from jace.agent_core.rag.feature import CodeSearch
from jace.agent_core.rag.graph.feature import CodeGraph
from jace.app.commands.arguments import unquoted
from jace.app.commands.command import Command, Outcome


async def index(agent: Agent, path: str) -> Outcome:
    from jace.agent_core.rag.sources import Project
    from jace.app.reports.search import build

    path = unquoted(path)
    search, graph = agent.feature(CodeSearch).client, agent.feature(CodeGraph).client
    # A run with no screen ends with the command, so there the embeddings are waited for.
    return Outcome(await build(Project.of(agent.context()), path, search, graph, agent.emit, wait=not agent.attended))


COMMANDS = (Command("index", "Build or refresh the code index", index, "[PATH]"),)
