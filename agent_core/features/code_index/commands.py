"""/index, /search and /graph, and the queries of their panels."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, unquoted
from jace.agent_core.errors import JaceError
from jace.agent_core.events.display import Display, Report
from jace.agent_core.events.graph import Answer, Row
from jace.agent_core.events.search import Found, IndexProgress
from jace.agent_core.features.code_index.feature import CodeGraph, CodeSearch, graph_progress
from jace.agent_core.features.code_index.settings import SearchSettings
from jace.agent_core.text.language import tr

_GRAPH_USAGE = "SYMBOL [RELATION] [DEPTH]"


async def index(agent: Agent, path: str) -> Outcome:
    from jace.agent_core.features.code_index.report import build
    from jace.agent_core.features.code_index.sources import Project

    path = unquoted(path)
    search, graph = agent.feature(CodeSearch).client, agent.feature(CodeGraph).client
    # A run with no screen ends with the command, so there the embeddings are waited for.
    return Outcome(await build(Project.of(agent.context()), path, search, graph, agent.emit, wait=not agent.attended))


async def find_code(agent: Agent, query: str) -> Found:
    from jace.agent_core.features.code_index.sources import Project

    most = agent.config.table(SearchSettings).results
    client = agent.feature(CodeSearch).client
    return await client.search(Project.of(agent.context()), query, most, agent.emit, wait=not agent.attended)


async def search(agent: Agent, query: str) -> Outcome:
    from jace.agent_core.features.code_index.report import hits_text

    if not query:
        return Outcome(Report(text=tr("Say what to look for: /search QUERY")), action="search", data=Found(query=""))
    found = await find_code(agent, query)
    return Outcome(Report(text=f"{hits_text(found)}\n\n{found.note}".rstrip()), action="search", data=found)


async def graph_rows(agent: Agent, symbol: str) -> tuple[Row, ...]:
    from jace.agent_core.features.code_index.graph.wording import answer_rows

    return answer_rows(await _ask_graph(agent, symbol))


async def _ask_graph(agent: Agent, symbol: str, relation: str = "", depth: int = 1) -> Answer:
    from jace.agent_core.features.code_index.sources import Project

    agent.emit(IndexProgress(doing=tr("Reading the graph")))
    with _building(agent) as report:
        return await agent.feature(CodeGraph).client.query(Project.of(agent.context()), symbol, relation, depth, report)


@contextmanager
def _building(agent: Agent) -> Iterator[Callable[[tuple[int, int]], None]]:
    def report(read: tuple[int, int]) -> None:
        agent.emit(graph_progress(read))

    try:
        yield report
    finally:
        agent.emit(IndexProgress(doing=""))


async def callers_and_tests(agent: Agent, changes: Sequence[Display]) -> dict[str, str]:
    """The callers and tests of each changed symbol, by path."""
    from jace.agent_core.features.code_index.graph.wording import impact_text
    from jace.agent_core.features.code_index.sources import Project
    from jace.agent_core.features.code_index.syntax import language_of

    diffs = {change.path: change.body for change in changes if change.body and language_of(change.path)}
    if not diffs:
        return {}
    try:
        with _building(agent) as report:
            impacts = await agent.feature(CodeGraph).client.impact(Project.of(agent.context()), diffs, report)
    except JaceError as error:
        return dict.fromkeys(diffs, tr("Not known. {error}", error=error))
    return {path: impact_text(each) for path, each in impacts.items() if each}


async def graph(agent: Agent, text: str) -> Outcome:
    from jace.agent_core.features.code_index.graph.relations import RELATIONS
    from jace.agent_core.features.code_index.graph.wording import answer_rows, answer_text

    if not (words := text.split()):
        raise JaceError("Use: /graph {graph_usage}, as in /graph Cart.total callers 2.", graph_usage=_GRAPH_USAGE)
    depth = int(words.pop()[:9]) if words[1:] and words[-1].isdecimal() else 1
    relation = words.pop() if words[1:] and words[-1].lower() in RELATIONS else ""
    answer = await _ask_graph(agent, " ".join(words), relation, depth)
    return Outcome(Report(text=answer_text(answer)), action="graph", data=answer_rows(answer))


COMMANDS = (
    Command("index", "Build or refresh the code index", index, "[PATH]", topic="Code"),
    Command("search", "Search the code by words or by name", search, "QUERY", topic="Code"),
    Command("graph", "Walk a symbol's callers, calls, bases and imports", graph, _GRAPH_USAGE, topic="Code"),
)
QUERIES = (
    find_code,
    graph_rows,
    callers_and_tests,
)
