"""What each key does, and whether it answers the open question or was typed for the prompt."""

import asyncio
from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition, Filter, is_searching
from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys

from jace.agent_core.errors import JaceError
from jace.agent_core.events.client import is_command
from jace.agent_core.settings.core_tables import Ui
from jace.agent_core.text import printable, with_line_feeds
from jace.agent_core.text.language import local
from jace.app.console.dialogue import Menu
from jace.app.pasting import paste

if TYPE_CHECKING:
    from jace.app.console.inline.run import Inline

# A letter answers only when no other follows it this soon: "also…" must not approve all.
_LONE_LETTER = 0.2
_FOCUS_IN, _FOCUS_OUT = Keys.F23, Keys.F24
_SEQUENCES = {"\x1b[I": _FOCUS_IN, "\x1b[O": _FOCUS_OUT, "\x1b[13;2u": Keys.ControlJ, "\x1b[27;2;13~": Keys.ControlJ}
# Without bracketed paste, a paste is only keys that come faster than fingers can press them.
_PASTE_ENDS = 0.15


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


def _text_follows(event: KeyPressEvent) -> bool:
    following = event.key_processor.input_queue
    return bool(following) and (following[0].data.isprintable() or following[0].data in "\r\n\t")


class KeyMap:
    def __init__(self, inline: "Inline") -> None:
        ANSI_SEQUENCES.update(_SEQUENCES)
        self.bindings = KeyBindings()
        self._inline = inline
        self._dialogue = dialogue = inline.dialogue
        self._pasted_at = 0.0
        prompt, conversation = inline.prompt, inline.conversation
        editing = ~is_searching
        filling = Condition(lambda: dialogue.field is not None)
        picking = Condition(lambda: bool(dialogue.field and dialogue.field.options is not None))
        armed = Condition(lambda: dialogue.keypress.armed) & editing
        prompting = editing & ~filling
        empty = prompting & Condition(lambda: not prompt.text)
        # Of the rows that fit a key, the last one wins.
        table: list[tuple[str, Filter, Callable[[KeyPressEvent], object]]] = [
            ("<any>", armed, self._answer),
            ("backspace", Condition(lambda: dialogue.keypress.deciding), lambda _: dialogue.keypress.press("\b")),
            ("enter", editing, self._enter),
            ("c-j", editing, lambda event: event.current_buffer.insert_text("\n")),
            ("escape enter", editing, self._queue),
            ("tab", prompting, self._tab),
            ("s-tab", prompting, lambda _: inline.cycle_permissions()),
            ("escape", editing, self._escape),
            ("c-c", editing, lambda _: inline.back_out()),
            ("c-d", empty, lambda _: conversation.quit()),
            ("c-g", prompting, lambda event: event.app.create_background_task(inline.edit_outside())),
            ("c-v", prompting, lambda event: event.app.create_background_task(self._from_clipboard(event))),
            ("c-z", editing, lambda event: event.app.create_background_task(inline.suspend())),
            ("up", empty & Condition(lambda: bool(conversation.state.inbox)), lambda _: conversation.take_back_last()),
            ("c-o", armed, self._control),
            # The recalled line would be sent by the Enter that was meant for the question.
            ("up", armed & empty, lambda _: None),
            ("up", picking, lambda _: dialogue.move(-1)),
            ("down", picking, lambda _: dialogue.move(1)),
            (Keys.BracketedPaste, editing | is_searching, self._paste),
            (_FOCUS_IN, editing | is_searching, lambda _: inline.focus(True)),
            (_FOCUS_OUT, editing | is_searching, lambda _: inline.focus(False)),
        ]
        for keys, condition, action in table:
            self._bind(keys, condition, action)

    def _bind(self, keys: str, condition: Filter, action: Callable[[KeyPressEvent], object]) -> None:
        def handle(event: KeyPressEvent) -> None:
            action(event)

        self.bindings.add(*keys.split(), filter=condition)(handle)

    def _answer(self, event: KeyPressEvent) -> None:
        if event.data.isprintable():
            self._dialogue.keypress.press(event.data)

    def _control(self, event: KeyPressEvent) -> None:
        keypress, letter = self._dialogue.keypress, chr(ord(event.data) + 0x60)
        if keypress.menu and (key := keypress.menu.find(letter)) and key.control:
            keypress.press(letter)

    def _enter(self, event: KeyPressEvent) -> None:
        buffer, keypress = event.current_buffer, self._dialogue.keypress
        if keypress.armed and (keypress.deciding or not buffer.text):
            keypress.press("\n")
        elif _text_follows(event):
            self._pasted_at = monotonic()
            if (following := event.key_processor.input_queue)[0].key == Keys.ControlJ:
                following.popleft()
            buffer.insert_text("\n")
        elif monotonic() - self._pasted_at < _PASTE_ENDS:
            buffer.insert_text("\n")
        elif self._dialogue.field:
            self._dialogue.submit()
        elif (state := buffer.complete_state) and state.current_completion and not is_command(buffer.text):
            buffer.complete_state = None
        else:
            self._inline.send("step")

    async def _from_clipboard(self, event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        try:
            buffer.insert_text(await paste(self._inline.conversation.session, buffer.document.text_before_cursor))
        except JaceError as error:
            await self._inline.conversation.notice(local(error), "warning")

    def _queue(self, event: KeyPressEvent) -> None:
        # Some terminals send Shift+Enter as Alt+Enter, so with no turn to wait for it breaks the line.
        if self._inline.conversation.state.busy and not self._dialogue.field:
            self._inline.send("turn")
        else:
            event.current_buffer.insert_text("\n")

    def _tab(self, event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if _text_follows(event):
            buffer.insert_text("\t")
        elif (state := buffer.complete_state) and state.completions:
            buffer.apply_completion(state.current_completion or state.completions[0])
        elif self._inline.conversation.state.busy and not is_command(buffer.text):
            self._inline.send("turn")
        else:
            buffer.start_completion(select_first=True)

    def _escape(self, event: KeyPressEvent) -> None:
        menu = self._dialogue.keypress.menu
        if event.current_buffer.complete_state:
            event.current_buffer.cancel_completion()
        elif self._dialogue.field or (menu and not menu.cancels):
            self._dialogue.back()
        else:
            self._inline.escape()

    def _paste(self, event: KeyPressEvent) -> None:
        event.current_buffer.insert_text(printable(with_line_feeds(event.data)))
