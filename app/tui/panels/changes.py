"""What /diff and /rewind show."""

from types import NoneType

from textual import work

from jace.agent_core.errors import JaceError
from jace.agent_core.events.client import Result
from jace.agent_core.events.panels import ReviewPage
from jace.app.tui.app import JaceApp
from jace.widgets.review import ReviewScreen


class ReviewPanel(ReviewScreen):
    """The review of /diff, which has the session carry out what is asked for there."""

    def __init__(self, app: JaceApp, page: ReviewPage) -> None:
        super().__init__(app.palette)
        self._session, self._page = app.session, page

    def on_mount(self) -> None:
        self._show(self._page)
        self.say("Not shown: " + "; ".join(self._page.unsaved) if self._page.unsaved else "")

    async def on_review_screen_revert(self, message: ReviewScreen.Revert) -> None:
        if message.files is self._page.files:
            await self._act("review_revert", review_id=self._page.id, file=message.file, hunk=message.hunk)

    async def on_review_screen_put_back(self) -> None:
        await self._act("review_put_back")

    async def on_review_screen_next_scope(self) -> None:
        self.say("")
        await self._load(self._page.next_turn)

    async def _act(self, query: str, **arguments: object) -> None:
        try:
            self.say(await self._session.query(query, str, **arguments))
        except (JaceError, OSError) as error:
            self.say(str(error), failed=True)
        await self._load(self._page.turn)

    async def _load(self, turn: int | None) -> None:
        try:
            self._show(await self._session.query("review_page", ReviewPage, turn=turn))
        except (JaceError, OSError) as error:
            self.say(str(error), failed=True)

    def _show(self, page: ReviewPage) -> None:
        self._page = page
        self.show(page.scope, page.files, page.path)
        self._find_impacts(page)

    @work
    async def _find_impacts(self, page: ReviewPage) -> None:
        impacts = await self._session.query("callers_and_tests", dict[str, str], changes=page.files)
        if page is self._page:
            self.show_impacts(impacts)


async def show_review(app: JaceApp, result: Result) -> None:
    await app.push_screen(ReviewPanel(app, result.data_as(ReviewPage)))


async def show_rewound(app: JaceApp, result: Result) -> None:
    """Put the message that was taken back into the prompt, to be changed and sent again."""
    # As an event, so that it comes after the rewind, which clears the end of the transcript.
    if result.report:
        await app.session.query("show_report", NoneType, line="/rewind", report=result.report)
    app.composer.insert(result.data_as(str))
