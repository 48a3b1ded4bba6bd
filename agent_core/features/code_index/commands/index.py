"""/index."""

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, unquoted
from jace.agent_core.features.code_index.feature import CodeGraph, CodeSearch


async def index(agent: Agent, path: str) -> Outcome:
    from jace.agent_core.features.code_index.report import build
    from jace.agent_core.features.code_index.sources import Project

    path = unquoted(path)
    search, graph = agent.feature(CodeSearch).client, agent.feature(CodeGraph).client
    # A run with no screen ends with the command, so there the embeddings are waited for.
    return Outcome(await build(Project.of(agent.context()), path, search, graph, agent.emit, wait=not agent.attended))


COMMANDS = (Command("index", "Build or refresh the code index", index, "[PATH]", topic="Code"),)
