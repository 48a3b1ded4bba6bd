"""Shows open questions one at a time, and decides whether a key is an answer or was typed for the prompt."""

import asyncio
import unicodedata
from collections.abc import Callable, Sequence
from time import monotonic
from typing import TYPE_CHECKING

from textual import work
from textual.containers import VerticalGroup
from textual.content import Content
from textual.events import Key, Paste
from textual.message import Message
from textual.timer import Timer

from jace.agent_core.events import MAIN, Event, QuestionAsked
from jace.agent_core.text.language import tr
from jace.themes.palette import Palette
from jace.widgets.prompt.prompt import Prompt
from jace.widgets.textual_fixes import after

if TYPE_CHECKING:
    from jace.widgets.questions.modal import QuestionModal

# A letter answers only when no other follows it this soon: "also…" must not approve all.
_LONE_LETTER = 0.2


class QuestionQueue(VerticalGroup):
    class Changed(Message):
        """A question opened or closed, or began or ceased to take answers."""

    def __init__(
        self,
        prompt: Prompt,
        palette: Palette,
        is_open: Callable[[str], bool],
        name_of: Callable[[str], str],
        typing_pause: float,
        answer_delay: float,
    ) -> None:
        super().__init__()
        self.palette = palette
        self.modal: QuestionModal | None = None
        self._prompt = prompt
        self._is_open = is_open
        self._name_of = name_of
        self._typing_pause = typing_pause
        self._answer_delay = answer_delay
        self._waiting: list[QuestionAsked] = []
        self._quiet_at = 0.0
        self._typing_until = 0.0
        self._clickable_at = 0.0
        self._held: tuple[str, Timer] | None = None

    @property
    def armed(self) -> bool:
        """Whether keys answer the question. Until then they go to the prompt."""
        return self.modal is not None and self.modal.has_class("-armed")

    @property
    def too_new_to_click(self) -> bool:
        """Whether a click now was meant for what was there before, as the second of a double click is."""
        return self.modal is not None and monotonic() < self._clickable_at

    def apply(self, events: Sequence[Event]) -> None:
        first = self._waiting[:1]
        asked = [event for event in events if isinstance(event, QuestionAsked)]
        self._waiting = [question for question in self._waiting + asked if self._is_open(question.id)]
        # Whoever wants to leave need not answer the agent first.
        self._waiting.sort(key=lambda each: getattr(each.question, "topic", "") != "exit")
        if self._waiting[:1] != first:
            self._close()
            if self._waiting:
                self._show()
        self._count()

    def show_anew(self) -> None:
        """Call when it comes back into view. Keys and clicks meant for what was there before answer nothing."""
        self._typing_until = 0.0
        self._quiet_at = monotonic() + self._answer_delay
        self._clickable_at = monotonic() + 2 * self._answer_delay
        self._release()
        if self.modal and self.modal.editing:
            self.modal.take_focus()
        elif self.modal:
            self.modal.remove_class("-armed")
            self._arm()

    def set_palette(self, palette: Palette) -> None:
        self.palette = palette
        if self.modal:
            self.modal.set_palette(palette)

    def typed_elsewhere(self, event: Key | Paste) -> None:
        """Note that a key went to another field, since those that follow may be meant for that field too."""
        self._note_typing(event)
        if self.modal and self.armed and not self.modal.editing:
            self.modal.remove_class("-armed")
            self.post_message(self.Changed())
            self._arm()

    def intercept(self, event: Key | Paste) -> bool:
        """Look at a key before any widget does. True means that the key is used up."""
        modal = self.modal
        if modal is None or not self.armed:
            self._note_typing(event)
            return False
        if modal.editing:
            return False
        if isinstance(event, Key):
            typed = event.character if event.character and event.is_printable else event.key
            key = _plain(typed)
            if self._held and key in (_plain(self._held[0]), "enter"):
                self._choose_held()
                return True
            if not self._held and key in modal.choices and not (key == "enter" and self._prompt.text):
                self._press(modal, typed)
                return True
            if not event.is_printable and key not in ("enter", "backspace"):
                self._release()
                return False
        self._prompt.insert(self._release())
        self.screen.set_focus(self._prompt)
        self.typed_elsewhere(event)
        return False

    def _press(self, modal: "QuestionModal", key: str) -> None:
        drafting = bool(self._prompt.text)
        # A named key starts no word, and what follows a rejection is its reason.
        if len(key) > 1 or (not drafting and (modal.choices[_plain(key)] == "no" or modal.only_marks(_plain(key)))):
            modal.choose(modal.choices[_plain(key)])
        else:
            wait = max(_LONE_LETTER, self._typing_pause / 2 if drafting else 0)
            self._held = key, after(self, wait, self._choose_held)

    def _choose_held(self) -> None:
        if (key := self._release()) and self.modal:
            self.modal.choose(self.modal.choices[_plain(key)])

    def _release(self) -> str:
        if self._held is None:
            return ""
        (key, timer), self._held = self._held, None
        timer.stop()
        return key

    def _note_typing(self, event: Key | Paste) -> None:
        sent = isinstance(event, Key) and event.key == "enter"
        self._typing_until = monotonic() + (0 if sent else self._typing_pause)
        self._quiet_at = max(self._typing_until, monotonic() + self._answer_delay)

    @work(group="question", exclusive=True)
    async def _show(self) -> None:
        from jace.widgets.questions.kinds import MODALS

        await _wait_until(lambda: self._typing_until)
        asked = self._waiting[0]
        modal = self.modal = MODALS[type(asked.question)](asked, asked.question, self.palette)
        if asked.agent_id != MAIN:
            modal.name_asker(self._name_of(asked.agent_id))
        self._count()
        self._prompt.add_class("-aside")
        # A slow double click takes longer than the delay for keys.
        self._clickable_at = monotonic() + 2 * self._answer_delay
        await self.mount(modal)
        if modal.ANSWERS_BY_LETTER:
            await asyncio.sleep(self._answer_delay)
            self._arm()
        else:
            self._take_answers(modal)

    @work(group="question")
    async def _arm(self) -> None:
        await _wait_until(lambda: self._quiet_at)
        if self.modal:
            self._take_answers(self.modal)

    def _take_answers(self, modal: "QuestionModal") -> None:
        modal.add_class("-armed")
        # Whoever is searching or reading the transcript keeps the keyboard.
        if self.screen.focused in (None, self._prompt):
            modal.take_focus()
        self.post_message(self.Changed())

    def _close(self) -> None:
        self.workers.cancel_group(self, "question")
        self._release()
        if self.modal:
            if self.screen.focused is None or self.modal in self.screen.focused.ancestors_with_self:
                self.screen.set_focus(self._prompt)
            self.post_message(self.Changed())
            self.modal.remove()
            self.modal = None
            self._prompt.remove_class("-aside")

    def _count(self) -> None:
        if self.modal:
            more = len(self._waiting) - 1
            subtitle = tr("{count} more waiting", count=more) if more else tr(self.modal.border_keys)
            if (self.modal.border_subtitle or "") != subtitle:
                self.modal.border_subtitle = Content(subtitle) if subtitle else None


def _plain(key: str) -> str:
    """The key as the choices name it, also where an input method has made it full-width."""
    return unicodedata.normalize("NFKC", key).lower()


async def _wait_until(moment: Callable[[], float]) -> None:
    """Sleep until a moment, which may move meanwhile."""
    while (left := moment() - monotonic()) > 0:
        await asyncio.sleep(left)
