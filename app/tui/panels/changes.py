"""What /diff and /rewind show."""

import re
from types import NoneType

from textual import work

from jace.agent_core.errors import JaceError
from jace.agent_core.events import Attachment
from jace.agent_core.events.client import Result
from jace.agent_core.events.panels import ReviewPage
from jace.agent_core.text.language import local, tr
from jace.app.tui.app import JaceApp
from jace.widgets.review import CommentBox, ReviewScreen


class ReviewPanel(ReviewScreen):
    """The review of /diff, which has the session carry out what is asked for there."""

    def __init__(self, app: JaceApp, page: ReviewPage) -> None:
        super().__init__(app.palette)
        self._session, self._page = app.session, page
        self._unsent: dict[tuple[str, str], str] = {}

    def on_mount(self) -> None:
        self._show(self._page)
        self.say(tr("Not shown: {files}", files="; ".join(self._page.unsaved)) if self._page.unsaved else "")

    async def on_review_screen_revert(self, message: ReviewScreen.Revert) -> None:
        if message.files is self._page.files:
            await self._act("review_revert", review_id=self._page.id, file=message.file, hunk=message.hunk)

    @work
    async def on_review_screen_comment(self, message: ReviewScreen.Comment) -> None:
        """Send a comment as a message, with the hunk attached. During a turn, it waits for the next step."""
        about, source = (message.path, message.hunk), f"{message.path}:{_lines_of(message.hunk)}"
        box = CommentBox(tr("Comment on {place}", place=source), self._unsent.get(about, ""))
        comment = await self.app.push_screen_wait(box)
        self._unsent[about] = box.text
        if not comment:
            return
        lines = Attachment(source=source, text=f"The user's message is about this change:\n{message.hunk.rstrip()}")
        try:
            await self._session.send(comment, attachments=[lines], as_message=True)
        except JaceError as error:
            self.say(error.local, failed=True)
        else:
            del self._unsent[about]
            self.say(tr("Your comment went to the model, with the hunk's lines. Esc goes back to the conversation."))

    async def on_review_screen_put_back(self) -> None:
        await self._act("review_put_back")

    async def on_review_screen_next_scope(self) -> None:
        self.say("")
        await self._load(self._page.next_turn)

    async def _act(self, query: str, **arguments: object) -> None:
        try:
            self.say(await self._session.query(query, str, **arguments))
        except (JaceError, OSError) as error:
            self.say(local(error), failed=True)
        await self._load(self._page.turn)

    async def _load(self, turn: int | None) -> None:
        try:
            self._show(await self._session.query("review_page", ReviewPage, turn=turn))
        except (JaceError, OSError) as error:
            self.say(local(error), failed=True)

    def _show(self, page: ReviewPage) -> None:
        self._page = page
        self.show(page.scope, page.files, page.path)
        self._find_impacts(page)

    @work
    async def _find_impacts(self, page: ReviewPage) -> None:
        impacts = await self._session.query("callers_and_tests", dict[str, str], changes=page.files)
        if page is self._page:
            self.show_impacts(impacts)


def _lines_of(hunk: str) -> str:
    """The lines of the file that a hunk covers, such as `41-47`."""
    found = re.match(r"@@ \S+ \+(\d+)(?:,(\d+))?", hunk)
    first, size = (int(found[1]), int(found[2] or 1)) if found else (1, 1)
    return f"{first}-{first + size - 1}" if size > 1 else str(max(1, first))


async def show_review(app: JaceApp, result: Result) -> None:
    await app.push_screen(ReviewPanel(app, result.data_as(ReviewPage)))


async def show_rewound(app: JaceApp, result: Result) -> None:
    """Put the message that was taken back into the prompt, to be changed and sent again."""
    # As an event, so that it comes after the rewind, which clears the end of the transcript.
    if result.report:
        await app.session.query("show_report", NoneType, line="/rewind", report=result.report)
    app.composer.insert(result.data_as(str))
