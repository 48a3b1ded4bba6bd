"""The review that /diff opens: carries out what is asked for there."""

from collections.abc import Awaitable
from dataclasses import replace

from textual import work

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Outcome
from jace.agent_core.errors import JaceError
from jace.agent_core.features.code_index.commands.graph import callers_and_tests
from jace.agent_core.features.undo.commands.diff import Opened, load_review, scope_name
from jace.agent_core.features.undo.commands.undo import require_idle
from jace.agent_core.features.undo.feature import Undo
from jace.app.tui.app import JaceApp
from jace.themes.palette import Palette
from jace.widgets.review.screen import ReviewScreen


class ReviewPanel(ReviewScreen):
    def __init__(self, agent: Agent, palette: Palette, opened: Opened) -> None:
        super().__init__(palette)
        self._agent = agent
        self._undo = agent.feature(Undo)
        self._review, self._turn, self._path = opened.review, opened.turn, opened.path

    def on_mount(self) -> None:
        self.show(scope_name(self._agent, self._turn), self._review.displays, self._path)
        self._find_impacts()
        self.say("Not shown: " + "; ".join(self._review.unsaved) if self._review.unsaved else "")

    @work
    async def _find_impacts(self) -> None:
        displays = self._review.displays
        impacts = await callers_and_tests(self._agent, displays)
        if displays is self._review.displays:
            self.show_impacts(impacts)

    async def on_review_screen_revert(self, message: ReviewScreen.Revert) -> None:
        if message.files is self._review.displays:
            await self._then_reload(self._revert(message.file, message.hunk))

    async def on_review_screen_put_back(self) -> None:
        await self._then_reload(self._put_back())

    async def on_review_screen_next_scope(self) -> None:
        await self._then_reload(self._next_scope())

    async def _then_reload(self, work: Awaitable[str]) -> None:
        try:
            self.say(await work)
            self._review = await load_review(self._agent, self._turn)
            self.show(scope_name(self._agent, self._turn), self._review.displays)
            self._find_impacts()
        except (JaceError, OSError) as error:
            self.say(str(error), failed=True)

    async def _revert(self, file: int, hunk: int | None) -> str:
        require_idle(self._agent)
        context = self._agent.context()
        await self._review.revert(self._undo.worker(context), context, file, hunk)
        return f"Reverted {'a hunk of ' * (hunk is not None)}{self._review.displays[file].path}. u puts it back."

    async def _put_back(self) -> str:
        require_idle(self._agent)
        selection = self._undo.timeline.undo()
        if selection.records[0].cause != "review":
            raise JaceError("There is no revert to put back.")
        await self._undo.revert(self._agent.context(), replace(selection, cause="redo"), preview=False)
        return "Put it back."

    async def _next_scope(self) -> str:
        earlier = [turn for turn in self._undo.timeline.turns() if self._turn is None or turn < self._turn]
        self._turn = earlier[0] if earlier else None
        return ""


async def show(app: JaceApp, outcome: Outcome) -> None:
    await app.push_screen(ReviewPanel(app.agent, app.palette, outcome.data))
