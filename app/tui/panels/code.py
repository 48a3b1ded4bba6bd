"""The panels of /search and /graph."""

import asyncio
from contextlib import aclosing

from textual import work

from jace.agent_core.errors import JaceError
from jace.agent_core.events.client import Result
from jace.agent_core.events.graph import Row
from jace.agent_core.events.search import Found, IndexProgress
from jace.agent_core.text.language import local
from jace.agent_core.text.mentions import written
from jace.app.tui.app import JaceApp
from jace.widgets.graph import GraphScreen
from jace.widgets.search import SearchScreen

_TYPING_PAUSE = 0.12


class SearchPanel(SearchScreen):
    """The hits of /search. It searches again as the query is edited, and closes with the mention of a hit."""

    def __init__(self, app: JaceApp, found: Found) -> None:
        super().__init__(app.palette, found)
        self._session = app.session
        self._wanted = self._searched = found.query
        self._searching = False

    def on_mount(self) -> None:
        self._show_progress()

    @work
    async def _show_progress(self) -> None:
        async with aclosing(self._session.events(None)) as batches:
            async for batch in batches:
                for event in batch.events:
                    if self._searching and isinstance(event, IndexProgress) and event.doing:
                        self.say(event.text)

    def on_search_screen_asked(self, message: SearchScreen.Asked) -> None:
        self._wanted = message.query
        if not self._searching:
            self._searching = True
            self.run_worker(self._search())

    def on_search_screen_picked(self, message: SearchScreen.Picked) -> None:
        hit = message.hit
        self.action_close(f"{written(hit.path)}:{hit.start_line}-{hit.end_line}")

    async def _search(self) -> None:
        """Run one search at a time, since a cancel would end the index's worker process."""
        while self._wanted != self._searched:
            await asyncio.sleep(_TYPING_PAUSE)
            query = self._searched = self._wanted
            try:
                self.show(await self._session.query("find_code", Found, query=query) if query else Found(query=""))
            except JaceError as error:
                self.show(Found(query=query, note=local(error)))
        self._searching = False


async def show_search(app: JaceApp, result: Result) -> None:
    _attach(app, await app.push_screen_wait(SearchPanel(app, result.data_as(Found))))


def _attach(app: JaceApp, mention: str | None) -> None:
    if mention:
        app.composer.insert(f"{' ' if app.prompt.text[-1:].strip() else ''}{mention} ")


class GraphPanel(GraphScreen):
    """The tree of /graph. It asks about each symbol that is unfolded, and closes with the mention of one."""

    def __init__(self, app: JaceApp, rows: list[Row]) -> None:
        super().__init__(rows)
        self._session = app.session

    def on_graph_screen_wanted(self, message: GraphScreen.Wanted) -> None:
        self.run_worker(self._fetch(message))

    def on_graph_screen_attached(self, message: GraphScreen.Attached) -> None:
        symbol = message.symbol
        self.action_close(written(symbol.path) + (f":{symbol.line}-{symbol.last_line}" if symbol.local else ""))

    async def _fetch(self, wanted: GraphScreen.Wanted) -> None:
        try:
            self.grow(wanted.node, await self._session.query("graph_rows", list[Row], symbol=wanted.symbol.address))
        except JaceError as error:
            self.say(local(error))


async def show_graph(app: JaceApp, result: Result) -> None:
    _attach(app, await app.push_screen_wait(GraphPanel(app, result.data_as(list[Row]))))
