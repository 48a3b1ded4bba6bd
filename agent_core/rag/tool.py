"""search_code."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from jace.agent_core.display import Display
from jace.agent_core.errors import ToolError
from jace.agent_core.events import ToolOutput
from jace.agent_core.events.search import Found, Hit, IndexProgress
from jace.agent_core.text import count, one_line
from jace.agent_core.tools.base import Arguments, RunContext, Tool, ToolResult

if TYPE_CHECKING:
    from jace.agent_core.rag.client import SearchClient

_LONGEST_LINE = 240


class SearchArguments(Arguments):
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
        return Display(verb="Search code", subject=one_line(arguments.query))

    async def run(self, arguments: SearchArguments, context: RunContext) -> ToolResult:
        from jace.agent_core.rag.sources import Project

        settings = context.config.settings
        if arguments.top_k is not None and arguments.top_k < 1:
            raise ToolError("top_k must be 1 or more.")
        small = context.window is not None and context.window < settings.context.large_window
        allowed = settings.search.small_window_hits if small else settings.search.large_window_hits

        def show(progress: IndexProgress) -> None:
            if progress.doing:
                context.emit(ToolOutput(call_id=context.call_id, text=f"{progress.text}\n"))

        most = min(arguments.top_k or settings.search.results, allowed)
        found = await self._client().search(Project.of(context), arguments.query, most, show)
        display = Display(verb="Search code", subject=one_line(arguments.query), note=count(len(found.hits), "hit"))
        return ToolResult(_text(found, context.room(settings.tools.output_characters)), display)


def _text(found: Found, room: int) -> str:
    """Every hit is named. Each takes an even share of the room that is left."""
    parts = [f"[{found.note}]"] if found.note else []
    room -= len(found.note) + 4
    for left, hit in zip(range(len(found.hits), 0, -1), found.hits, strict=True):
        parts.append(_excerpt(hit, found.words, room // left))
        room -= len(parts[-1]) + 2
    return "\n\n".join(parts if found.hits else ["No matches. Try other words, or grep_code.", *parts])


def _excerpt(hit: Hit, words: tuple[str, ...], room: int) -> str:
    """If not all lines fit, those around the best match."""
    heading = f"{hit.place} {hit.symbol}".rstrip()
    lines = hit.text.split("\n")
    rows = [
        f"{number}\t{line[:_LONGEST_LINE]}{'…' * (len(line) > _LONGEST_LINE)}"
        for number, line in enumerate(lines, hit.start_line)
    ]
    best, first, last = hit.best_line(words), 0, len(rows)
    size = len(heading) + sum(len(row) + 1 for row in rows)
    while size > room and last - first > 1:
        if last - 1 - best >= best - first:
            last -= 1
            size -= len(rows[last]) + 1
        else:
            size -= len(rows[first]) + 1
            first += 1
    return "\n".join([heading, *rows[first:last]])
