"""Keeps the popup filled with the completions for the prompt's text."""

import asyncio
from typing import TYPE_CHECKING

from jace.agent_core.events.client import Completions, half_width
from jace.agent_core.text import may_mention
from jace.widgets.prompt.popup import Popup
from jace.widgets.prompt.prompt import Prompt

if TYPE_CHECKING:
    from jace.agent_core.protocol import SessionProtocol

_ASK_AGAIN = 0.2


class CompletionPopup:
    def __init__(self, session: "SessionProtocol", prompt: Prompt, popup: Popup) -> None:
        self._session = session
        self._prompt = prompt
        self._popup = popup
        self._found: Completions | None = None
        self._found_for: tuple[str, int] | None = None
        self._closed_for: str | None = None

    @property
    def stale(self) -> bool:
        """Whether the prompt has changed in a way that the popup does not show yet."""
        text = self._prompt.text
        may_complete = may_mention(text) or half_width(text).lstrip().startswith("/")
        if text == self._closed_for or not (self._popup.rows or may_complete):
            return False
        return self._found_for != self._typed or bool(self._found and self._found.partial)

    @property
    def takes_enter(self) -> bool:
        if not (self._found and self._popup.rows) or self._found_for != self._typed:
            return False
        return self._popup.moved or not self._found.settled

    async def follow(self) -> None:
        """Search until the popup is up to date. Keys that come during one search share the next."""
        while self.stale:
            if self._found_for == self._typed:
                await asyncio.sleep(_ASK_AGAIN)
            await self.update()

    async def update(self) -> None:
        if not self.stale:
            return
        typed = self._typed
        found = await self._session.query("complete", Completions, text=typed[0], cursor=typed[1])
        if typed != self._typed or typed[0] == self._closed_for:
            return
        if typed == self._found_for and self._popup.moved:
            # A longer list must not move the row that the user has chosen.
            self._closed_for = typed[0]
            return
        self._found, self._found_for, self._closed_for = found, typed, None
        self._popup.offer([(item.text, item.note) for item in found.items])

    def accept(self) -> bool:
        """Put the marked completion in. Returns whether there was one."""
        found = self._found
        if not (found and self._popup.rows) or self._found_for != self._typed:
            return False
        text = found.items[self._popup.index].text
        end = found.end + (text.endswith(" ") and self._prompt.text.startswith(" ", found.end))
        self._prompt.put(text, found.start, end)
        self.close()
        # After a folder come its entries, and after a command its arguments.
        if text.endswith(("/", '/"', " ")):
            self._closed_for = None
        return True

    def close(self) -> None:
        """Close the popup until the text changes."""
        self._found = self._found_for = None
        self._closed_for = self._prompt.text
        self._popup.offer(())

    @property
    def _typed(self) -> tuple[str, int]:
        return self._prompt.text, self._prompt.cursor
