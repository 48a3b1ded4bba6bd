"""The hits of /search: searches again as the query is edited, and attaches a hit to the prompt."""

import asyncio

from jace.agent_core.commands.command import Outcome
from jace.agent_core.errors import JaceError
from jace.agent_core.events.search import Found, IndexProgress
from jace.agent_core.features.code_index.commands.search import find_code
from jace.agent_core.features.mentions.syntax import written
from jace.app.tui.app import JaceApp
from jace.widgets.search.screen import SearchScreen

_TYPING_PAUSE = 0.12


class SearchPanel(SearchScreen):
    def __init__(self, app: JaceApp, found: Found) -> None:
        super().__init__(app.palette, found)
        self._agent = app.agent
        self._wanted = self._searched = found.query
        self._searching = False

    def on_search_screen_asked(self, message: SearchScreen.Asked) -> None:
        self._wanted = message.query
        if not self._searching:
            self._searching = True
            self.run_worker(self._search())

    def on_search_screen_picked(self, message: SearchScreen.Picked) -> None:
        hit = message.hit
        self.action_close(f"{written(hit.path)}:{hit.start_line}-{hit.end_line}")

    async def _search(self) -> None:
        """One search at a time, as a cancel would end the worker."""
        while self._wanted != self._searched:
            await asyncio.sleep(_TYPING_PAUSE)
            query = self._searched = self._wanted
            try:
                self.show(await find_code(self._agent, query, self._tell) if query else Found(query=""))
            except JaceError as error:
                self.show(Found(query=query, note=str(error)))
        self._searching = False

    def _tell(self, progress: IndexProgress) -> None:
        if progress.doing:
            self.say(progress.text)


async def show(app: JaceApp, outcome: Outcome) -> None:
    if mention := await app.push_screen_wait(SearchPanel(app, outcome.data)):
        app.composer.insert(f"{' ' * bool(app.prompt.text[-1:].strip())}{mention} ")
