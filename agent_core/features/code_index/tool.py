"""search_code."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from jace.agent_core.errors import ToolError
from jace.agent_core.events import ToolOutput
from jace.agent_core.events.display import Display
from jace.agent_core.events.search import Found, Hit, IndexProgress
from jace.agent_core.features.code_index.settings import SearchSettings
from jace.agent_core.text import count, one_line
from jace.agent_core.tools.base import Arguments, RunContext, Tool, ToolResult
from jace.agent_core.workspace.paging import with_numbers

if TYPE_CHECKING:
    from jace.agent_core.features.code_index.client import SearchClient

_LONGEST_LINE = 160
_HITS = 6
_BEST_CHARACTERS, _OTHER_CHARACTERS = 900, 220
_MORE = "[For more, read_file these lines, or raise top_k.]"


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
        found = await self._client().search(Project.of(context), arguments.query, most, show)
        display = Display(verb="Search code", subject=one_line(arguments.query), note=count(len(found.hits), "hit"))
        return ToolResult(_text(found, context.room(settings.tools.output_characters)), display)


def _text(found: Found, room: int) -> str:
    """Every hit is named. The best shows more of its code than the others, which are only to choose from."""
    parts = [f"[{found.note}]"] if found.note else []
    if not found.hits:
        return "\n".join(["No matches. Try other words, or grep_code.", *parts])
    share = (room - len(found.note) - len(_MORE) - 4) // len(found.hits) - 1
    for rank, hit in enumerate(found.hits):
        parts.append(_excerpt(hit, found.words, min(share, _OTHER_CHARACTERS if rank else _BEST_CHARACTERS)))
    return "\n".join([*parts, _MORE])


def _excerpt(hit: Hit, words: tuple[str, ...], room: int) -> str:
    """If not all lines fit, those around the best match."""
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
