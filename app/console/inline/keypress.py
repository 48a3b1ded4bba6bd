"""Decides whether a key answers the open question or was typed for the prompt."""

import asyncio
from time import monotonic

from prompt_toolkit.buffer import Buffer

from jace.agent_core.settings.core_tables import Ui
from jace.app.console.dialogue import Menu

# A letter answers only when no other follows it this soon: "also…" must not approve all.
_LONE_LETTER = 0.2


class Keypress:
    """Keys answer only after a pause in typing, and only a key that stands alone."""

    def __init__(self, prompt: Buffer, ui: Ui) -> None:
        self.menu: Menu | None = None
        """The menu on screen."""
        self.deciding = False
        """A key waits to see whether another follows it."""
        self._prompt, self._ui = prompt, ui
        self._pressed: asyncio.Queue[str] = asyncio.Queue()
        self._armed_at = 0.0
        self._strays = ""
        """Keys that counted as invalid answers, and may yet turn out to be a slowly typed word."""
        self._stray_at = 0.0
        prompt.on_text_changed += lambda _: self.hold_off(ui.typing_pause if prompt.text else ui.answer_delay)

    @property
    def armed(self) -> bool:
        return self.menu is not None and monotonic() >= self._armed_at

    def hold_off(self, seconds: float) -> None:
        self._armed_at = monotonic() + seconds

    def new_question(self) -> None:
        self._strays, self._pressed = "", asyncio.Queue()
        self._armed_at = max(self._armed_at, monotonic() + self._ui.answer_delay)

    async def pause_in_typing(self) -> None:
        """Wait until the user stops typing, before a question that takes the whole keyboard."""
        while self._prompt.text and (left := self._armed_at - monotonic()) > 0:
            await asyncio.sleep(left)

    def press(self, key: str) -> None:
        """Take a key: a printable character, a line feed for Enter, or a backspace."""
        self._pressed.put_nowait(key)

    async def reply(self, menu: Menu) -> str:
        while True:
            key = await self._pressed.get()
            if key == "\n":
                return menu.enter
            if await self._stands_alone(key, valid=bool(menu.find(key))):
                return key

    async def _stands_alone(self, key: str, valid: bool) -> bool:
        """Whether no other key follows. If one does, they all go to the prompt."""
        if monotonic() - self._stray_at > self._ui.typing_pause:
            self._strays = ""
        doubtful = not valid or self._strays or self._prompt.text
        self.deciding = True
        try:
            async with asyncio.timeout(max(_LONE_LETTER, self._ui.typing_pause / 2 if doubtful else 0)):
                following = await self._pressed.get()
        except TimeoutError:
            following = "\n" if self.armed else ""
        except asyncio.CancelledError:
            self._prompt.insert_text(key)
            raise
        finally:
            self.deciding = False
        rest = following + "".join(self._pressed.get_nowait() for _ in range(self._pressed.qsize()))
        if rest and set(rest) <= {key, "\n"}:
            if not valid:
                self._strays, self._stray_at = self._strays + key, monotonic()
                for again in rest.removeprefix("\n").replace("\n", ""):
                    self.press(again)
            return True
        for typed in (self._strays + key + rest).rstrip("\n"):
            self._prompt.delete_before_cursor() if typed == "\b" else self._prompt.insert_text(typed)
        self._strays = ""
        return False
