"""The features for code search and the code graph, with their tools search_code, code_graph and code_outline."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta

from jace.agent_core.engine.feature import Feature
from jace.agent_core.engine.run import Run
from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import ToolError
from jace.agent_core.events import ToolOutput
from jace.agent_core.events.display import Display
from jace.agent_core.events.search import Found, Hit, IndexProgress
from jace.agent_core.features.code_index.settings import GraphSettings, SearchSettings
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message, language, marked, noted, plural, speaking, tr
from jace.agent_core.tools.arguments import Arguments
from jace.agent_core.tools.base import A, RunContext, Tool, ToolResult
from jace.agent_core.workspace.paging import with_numbers

if TYPE_CHECKING:
    from jace.agent_core.features.code_index.client import GraphClient, SearchClient

_LONGEST_LINE = 160
_HITS = 6
_BEST_CHARACTERS, _OTHER_CHARACTERS = 900, 220
_MORE = marked("[For more, read_file these lines, or raise top_k.]")


class SearchArguments(Arguments, frozen=True):
    query: str
    top_k: int | None = None


class SearchCode(Tool[SearchArguments]):
    name = "search_code"
    description = "Find code by plain words or a symbol's name, best first. For exact text use grep_code."
    arguments = SearchArguments
    effect = "read"
    on_demand = True
    waits = True

    def __init__(self, client: Callable[[], "SearchClient"]) -> None:
        self._client = client

    async def preview(self, arguments: SearchArguments, context: RunContext) -> Display:
        return Display(verb=marked("Search code"), subject=one_line(arguments.query))

    async def run(self, arguments: SearchArguments, context: RunContext) -> ToolResult:
        from jace.agent_core.features.code_index.sources import Project

        settings, search = context.config.settings, context.config.table(SearchSettings)
        if arguments.top_k is not None and arguments.top_k < 1:
            raise ToolError("top_k must be 1 or more.")
        small = context.window is not None and context.window < settings.context.large_window
        allowed = search.small_window_hits if small else search.large_window_hits

        def show(progress: IndexProgress) -> None:
            if progress.doing:
                context.emit(ToolOutput(call_id=context.call_id, text=f"{progress.text}\n"))

        most = min(arguments.top_k or _HITS, allowed)
        found = await self._client().search(Project.of(context), arguments.query, most, show, say=str, wait=False)
        display = Display(
            verb=marked("Search code"),
            subject=one_line(arguments.query),
            note=plural("{n} hit", "{n} hits", len(found.hits)),
        )
        return ToolResult(_text(found, context.room(settings.tools.output_characters)), display)


def _text(found: Found, room: int) -> str:
    """The hits as text. The best shows more of its code than the others, which are only to choose from."""
    parts = [f"[{_noted_again(found.note)}]"] if found.note else []
    if not found.hits:
        return "\n".join([noted("No matches. Try other words, or grep_code."), *parts])
    share = (room - len(found.note) - len(_MORE) - 4) // len(found.hits) - 1
    for rank, hit in enumerate(found.hits):
        parts.append(_excerpt(hit, found.words, min(share, _OTHER_CHARACTERS if rank else _BEST_CHARACTERS)))
    return "\n".join([*parts, noted(_MORE)])


def _noted_again(english: str) -> str:
    """Note words that the index has written in English."""
    from jace.agent_core.text.stored_english import retranslated

    return noted(Message.both(english, retranslated(english)))


def _excerpt(hit: Hit, words: tuple[str, ...], room: int) -> str:
    """A hit's lines or, if not all fit, those around the best match."""
    heading = f"==> {hit.place} {hit.symbol}".rstrip()
    rows = [line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}…" for line in hit.text.split("\n")]
    best, first, last = hit.best_line(words), 0, len(rows)
    size = len(heading) + sum(len(row) + 2 for row in rows)
    while size > room and last - first > 1:
        if last - 1 - best > 2 * (best - first):
            last -= 1
            size -= len(rows[last]) + 2
        else:
            size -= len(rows[first]) + 2
            first += 1
    return "\n".join([heading, *with_numbers(rows[first:last], hit.start_line + first)])


class _GraphTool(Tool[A]):
    effect = "read"
    on_demand = True
    waits = True  # The first call reads the whole project.

    def __init__(self, client: Callable[[], "GraphClient"]) -> None:
        self._client = client


_RELATIONS = "calls, extends, implements, imports or contains (both ways); callers, callees, subclasses"


class GraphArguments(Arguments, frozen=True):
    symbol: Annotated[str, Meta(description="Cart.total, a file's path, or PATH:NAME")]
    relation: Annotated[str, Meta(description=_RELATIONS)] | None = None
    depth: Annotated[int, Meta(ge=1)] = 1
    guesses: Annotated[bool, Meta(description="List guessed edges, however many")] = False


class CodeGraphTool(_GraphTool[GraphArguments]):
    name = "code_graph"
    description = "Callers, callees, bases, subclasses, members and importers of a symbol, by file and line."
    arguments = GraphArguments

    async def preview(self, arguments: GraphArguments, context: RunContext) -> Display:
        return Display(verb=marked("Graph"), subject=f"{arguments.symbol} {arguments.relation or ''}".strip())

    async def run(self, arguments: GraphArguments, context: RunContext) -> ToolResult:
        from jace.agent_core.features.code_index.graph.wording import brief_text
        from jace.agent_core.features.code_index.sources import Project

        project = Project.of(context)
        answer = await self._client().query(
            project, arguments.symbol, arguments.relation or "", arguments.depth, _shown_in_call(context), say=str
        )
        subject = (await self.preview(arguments, context)).subject
        room = context.room(context.config.table(GraphSettings).result_characters)
        with speaking("en"):
            text = brief_text(answer, room, arguments.guesses)
        for note in (*answer.notes, *(note for each in answer.found for note in each.notes)):
            _noted_again(note)
        return ToolResult(
            text,
            Display(verb=marked("Graph"), subject=subject, note=plural("{n} edge", "{n} edges", len(answer.edges()))),
            local_text="" if language() == "en" else brief_text(answer, room, arguments.guesses),
        )


class OutlineArguments(Arguments, frozen=True):
    path: Annotated[str, Meta(description="A file or folder; the whole project by default")] = "."
    tokens: Annotated[int, Meta(ge=50, description="The budget")] | None = None


class CodeOutline(_GraphTool[OutlineArguments]):
    name = "code_outline"
    description = "Map a file, folder or project: signatures with line numbers, keeping the most used within a budget."
    arguments = OutlineArguments

    async def preview(self, arguments: OutlineArguments, context: RunContext) -> Display:
        return Display(verb=marked("Outline"), subject=arguments.path)

    async def run(self, arguments: OutlineArguments, context: RunContext) -> ToolResult:
        from jace.agent_core.features.code_index.sources import Project

        project, settings = Project.of(context), context.config.table(GraphSettings)
        if not (place := (project.root / arguments.path).resolve()).is_relative_to(project.root):
            raise ToolError("{path} is outside the project, and so outside its graph.", path=arguments.path)
        tokens = min(arguments.tokens or settings.outline_tokens, context.room(settings.result_characters) // 4)
        within = place.relative_to(project.root).as_posix()
        text = await self._client().outline(project, within, tokens, _shown_in_call(context))
        if not (last := text.rpartition("\n")[2]).startswith(" "):  # The lines of symbols are indented.
            _noted_again(last)
        return ToolResult(text)


def graph_progress(read: tuple[int, int]) -> IndexProgress:
    return IndexProgress(doing=tr("Building the graph"), done=read[0], total=read[1], begins=not read[0])


def _shown_in_call(context: RunContext) -> Callable[[tuple[int, int]], None]:
    def show(read: tuple[int, int]) -> None:
        context.emit(ToolOutput(call_id=context.call_id, text=f"{graph_progress(read).text}\n"))

    return show


class CodeSearch(Feature):
    """Offers search_code. Nothing is started, read or downloaded before the first search."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._client: SearchClient | None = None

    @property
    def client(self) -> "SearchClient":
        from jace.agent_core.features.code_index.client import SearchClient

        self._client = self._client or SearchClient(self._book)
        return self._client

    async def before_request(self, run: Run) -> None:
        if self._client:
            self._book()

    def _book(self) -> None:
        from jace.agent_core.features.code_index.bills import collect_bills

        for spent in collect_bills(self._runner.config):
            self._runner.bus.publish(spent)

    def tools(self) -> Sequence[Tool[Any]]:
        return [SearchCode(lambda: self.client)]

    async def stop(self) -> None:
        if self._client:
            await self._client.close()


class CodeGraph(Feature):
    def __init__(self) -> None:
        self._client: GraphClient | None = None

    @property
    def client(self) -> "GraphClient":
        from jace.agent_core.features.code_index.client import GraphClient

        self._client = self._client or GraphClient()
        return self._client

    def tools(self) -> Sequence[Tool[Any]]:
        return CodeGraphTool(lambda: self.client), CodeOutline(lambda: self.client)

    async def stop(self) -> None:
        if self._client:
            await self._client.close()
