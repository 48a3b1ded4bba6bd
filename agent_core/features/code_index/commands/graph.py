"""/graph."""

from collections.abc import Sequence

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome
from jace.agent_core.errors import JaceError
from jace.agent_core.events.display import Display, Report
from jace.agent_core.events.graph import Answer
from jace.agent_core.events.search import IndexProgress
from jace.agent_core.features.code_index.feature import CodeGraph

_USAGE = "SYMBOL [RELATION] [DEPTH]"


async def ask_graph(agent: Agent, symbol: str, relation: str = "", depth: int = 1) -> Answer:
    from jace.agent_core.features.code_index.sources import Project

    def report(read: tuple[int, int]) -> None:
        agent.emit(IndexProgress(doing="Building the graph", done=read[0], total=read[1], begins=not read[0]))

    agent.emit(IndexProgress(doing="Reading the graph"))
    try:
        return await agent.feature(CodeGraph).client.query(Project.of(agent.context()), symbol, relation, depth, report)
    finally:
        agent.emit(IndexProgress(doing=""))


async def callers_and_tests(agent: Agent, changes: Sequence[Display]) -> dict[str, str]:
    """By path, those of each symbol that is changed there."""
    from jace.agent_core.features.code_index.graph.wording import impact_text
    from jace.agent_core.features.code_index.sources import Project
    from jace.agent_core.features.code_index.syntax.languages import language_of

    diffs = {change.path: change.body for change in changes if change.body and language_of(change.path)}
    try:
        impacts = await agent.feature(CodeGraph).client.impact(Project.of(agent.context()), diffs) if diffs else {}
    except JaceError as error:
        return dict.fromkeys(diffs, f"Not known. {error}")
    return {path: impact_text(each) for path, each in impacts.items() if each}


async def graph(agent: Agent, text: str) -> Outcome:
    from jace.agent_core.features.code_index.graph.relations import RELATIONS
    from jace.agent_core.features.code_index.graph.wording import answer_text

    if not (words := text.split()):
        raise JaceError(f"Use: /graph {_USAGE}, as in /graph Cart.total callers 2.")
    depth = int(words.pop()[:9]) if words[1:] and words[-1].isdecimal() else 1
    relation = words.pop() if words[1:] and words[-1].lower() in RELATIONS else ""
    answer = await ask_graph(agent, " ".join(words), relation, depth)
    return Outcome(Report(text=answer_text(answer)), action="graph", data=answer)


COMMANDS = (Command("graph", "Walk a symbol's callers, calls, bases and imports", graph, _USAGE, topic="Code"),)
QUERIES = (ask_graph, callers_and_tests)
