"""`web_search` and `web_fetch`. What they need is imported when they first run."""

import asyncio
from importlib import import_module
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import JaceError, ToolError
from jace.agent_core.events import Notice
from jace.agent_core.events.display import Display
from jace.agent_core.features.web.services import Service, how_to_get_search, searchers
from jace.agent_core.features.web.settings import WebSettings
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message, marked, noted, plural, tr
from jace.agent_core.tools.arguments import Arguments
from jace.agent_core.tools.base import RunContext, Tool, ToolResult

if TYPE_CHECKING:
    from jace.agent_core.features.web.fetcher import Fetcher
    from jace.agent_core.features.web.search import Hit

_FRAME_CHARACTERS = 300
"""About how many characters surround the text of a result."""
_SNIPPET_CHARACTERS = 600
_MOST_RESULTS = 50


async def _load(module: str) -> None:
    """Import a module in a thread, since its libraries take half a second."""
    await asyncio.to_thread(import_module, f"jace.agent_core.features.web.{module}")


def _room(context: RunContext) -> int:
    room = context.room(context.config.table(WebSettings).page_characters)
    return max(room // 2, room - _FRAME_CHARACTERS)


class SearchArguments(Arguments, frozen=True):
    query: Annotated[str, Meta(pattern=r"\S")]
    count: Annotated[int, Meta(ge=1)] | None = None


class WebSearch(Tool[SearchArguments]):
    name = "web_search"
    verb = "Search the web"
    description = "Search the web. Returns titles, URLs and snippets; read a page with web_fetch."
    arguments = SearchArguments
    effect = "network"
    on_demand = True

    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def overlaps(self, arguments: SearchArguments) -> bool:
        return True

    async def preview(self, arguments: SearchArguments, context: RunContext) -> Display:
        return Display(verb=marked("Search the web"), subject=arguments.query, note=self._services(context)[0].name)

    async def run(self, arguments: SearchArguments, context: RunContext) -> ToolResult:
        await _load("search")
        from jace.agent_core.features.web.pages import as_data
        from jace.agent_core.features.web.search import search

        query = " ".join(arguments.query.split())
        wanted = min(arguments.count or context.config.table(WebSettings).results, _MOST_RESULTS)
        service, *fallbacks = self._services(context)
        try:
            hits = await search(service, query, wanted, self._runner)
        except JaceError as error:
            if not fallbacks:
                raise
            service = fallbacks[0]
            context.emit(Notice(text=tr("Trying {name} instead. {error}", name=service.name, error=error)))
            hits = await search(service, query, wanted, self._runner)
        entries = _listed(hits, _room(context))
        text = as_data("\n\n".join(entries), service.name) if hits else noted("No results. Try other words.")
        note = plural("{n} result, {service}", "{n} results, {service}", len(entries), service=service.name)
        return ToolResult(text, Display(verb=marked("Search the web"), subject=query, note=note))

    def _services(self, context: RunContext) -> list[Service]:
        if services := searchers(context.config, context.endpoint):
            return services
        raise ToolError(how_to_get_search(context.config))


def _listed(hits: list["Hit"], room: int) -> list[str]:
    """The hits as text. Snippets shrink first, and only then do hits go, since a cut URL is useless."""
    heads = [
        f"{number}. {one_line(hit.title, 120)}{hit.date and f' ({hit.date})'}\n{hit.url}".rstrip()
        for number, hit in enumerate(hits, 1)
    ]
    while len(heads) > 1 and sum(len(head) + 3 for head in heads) > room:
        heads.pop()
    share = min(_SNIPPET_CHARACTERS, (room - sum(len(head) + 3 for head in heads)) // max(len(heads), 1))
    snippets = (one_line(hit.snippet, share) if share > 20 else "" for hit in hits)
    return [f"{head}\n{snippet}".rstrip() for head, snippet in zip(heads, snippets, strict=False)]


class FetchArguments(Arguments, frozen=True):
    url: str
    offset: Annotated[int, Meta(ge=0, description="Character to go on from")] | None = None


class WebFetch(Tool[FetchArguments]):
    name = "web_fetch"
    verb = "Fetch"
    description = "Read a web page as Markdown, a part at a time. Text and JSON come as they are."
    arguments = FetchArguments
    effect = "network"
    on_demand = True

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._fetcher: Fetcher | None = None

    def overlaps(self, arguments: FetchArguments) -> bool:
        return not arguments.offset

    async def preview(self, arguments: FetchArguments, context: RunContext) -> Display:
        await _load("fetcher")
        from jace.agent_core.features.web.download import parse_url

        parse_url(arguments.url)
        return Display(verb=marked("Fetch"), subject=arguments.url)

    async def run(self, arguments: FetchArguments, context: RunContext) -> ToolResult:
        from jace.agent_core.features.web.fetcher import Fetcher
        from jace.agent_core.features.web.pages import as_data, page_of

        self._fetcher = self._fetcher or Fetcher(self._runner)
        start = arguments.offset or 0
        document = await self._fetcher.document(arguments.url, context, fresh=not start)
        total = len(document.text)
        if start and start >= total:
            raise ToolError(
                "The offset {start} is past the end: the page has {characters}.",
                start=start,
                characters=Message.plural("{n} character", "{n} characters", total),
            )
        room = context.room_for(document.text[start : start + _room(context)], _room(context))
        page = await asyncio.to_thread(page_of, document.text, start, room)
        title = noted("Title: {title}", title=document.title) + "\n\n" if document.title and not start else ""
        lines = [as_data(title + page.text, document.url) if total else noted("{url} has no text.", url=document.url)]
        if page.end < total:
            lines.append(
                noted(
                    "[Characters {start} to {end} of {total}. Go on with offset={end}.]",
                    start=start,
                    end=page.end,
                    total=total,
                )
            )
        elif start:
            lines.append(noted("[Characters {start} to {total}: the end.]", start=start, total=total))
        if document.cut:
            limit = context.config.table(WebSettings).max_bytes
            size = f"{limit / 2**20:g} MB" if limit % 2**20 == 0 else Message.plural("{n} byte", "{n} bytes", limit)
            lines.append(noted("[The page is larger than the limit of {size}. The rest was not read.]", size=size))
        note = (
            plural("{n} character", "{n} characters", total)
            if page.end - start == total
            else tr("{start:,}–{end:,} of {total:,}", start=start, end=page.end, total=total)
        )
        return ToolResult("\n".join(lines), Display(verb=marked("Fetch"), subject=arguments.url, note=note))
