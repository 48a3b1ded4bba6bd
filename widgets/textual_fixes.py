"""Fixes for faults in Textual, and the only module that may use its private names. Each fix has a test."""

import asyncio
import functools
import logging
import re
import select
import sys
import traceback
from collections.abc import Awaitable, Callable, Iterable, Sequence
from fractions import Fraction
from typing import Any, ParamSpec

from textual import _xterm_parser
from textual._styles_cache import StylesCache
from textual._xterm_parser import BRACKETED_PASTE_END, BRACKETED_PASTE_START, XTermParser
from textual.app import App
from textual.binding import Binding
from textual.box_model import BoxModel
from textual.dom import DOMNode
from textual.events import Key, Paste
from textual.geometry import Region, Size, Spacing
from textual.message import Message
from textual.message_pump import MessagePump
from textual.screen import Screen
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.timer import Timer, TimerCallback
from textual.widget import Widget
from textual.widgets import TextArea
from textual.worker import WorkerFailed

from jace.agent_core.text.language import tr

log = logging.getLogger(__name__)
P = ParamSpec("P")

# Keys: input methods, Alt+Enter, and pastes that the terminal does not mark

_ENTERS = {
    "\x1b\r": "alt+enter",
    "\x1b[13;2u": "shift+enter",
    "\x1b[13;3u": "alt+enter",
    "\x1b[27;2;13~": "shift+enter",
    "\x1b[27;3;13~": "alt+enter",
}
_COMMITTED_TEXT = re.compile(r"\x1b\[[\d:]*;[\d:]*;(\d+(?::\d+)+|\d{4,})u")
_UNFINISHED = re.compile(r"\x1b\[[\d:;]+")
_CONTROL_KEYS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1a\x1c-\x1f\x7f]|\x1b(?!\[[\d;]*m)")
# Between two reads of the terminal nobody types on past Enter or Tab, or ten lines, or a thousand characters.
_PASTED = re.compile(r"\r[^\r]|\t[^\t\r]|\A(?:.*\n){10}|\A(?s:.){1000}")
_MOST_TYPED_AHEAD = 32
"""Characters. The terminal keeps no times, but nobody types more while Jace starts."""
_KEY_SECONDS = 0.05


class Burst(Paste):
    """A piece of a paste that the terminal did not mark, so more of it may follow."""


Burst.handler_name = Paste.handler_name


ASK_FOR_BACKGROUND = "\x1b]11;?\a"
_BACKGROUND = re.compile(r"\x1b\]11;rgba?:([0-9a-fA-F]{1,4}(?:/[0-9a-fA-F]{1,4}){2})[0-9a-fA-F/]*(?:\a|\x1b\\)")


class LightTerminal(Message):
    """The terminal's answer to `ASK_FOR_BACKGROUND` was a light colour. Textual would take the answer for keys."""


class KeyParser(XTermParser):
    """Pastes skip Textual's parser, which is slow over a long one and takes what follows an escape in it for keys."""

    _paste: list[str] | None = None
    """The pieces so far, inside a bracketed paste."""
    _tail = ""
    """The end of the last read, where a paste's marker may have begun."""

    def feed(self, data: str) -> Iterable[Message]:
        if self._paste is None and (answer := _BACKGROUND.search(data)):
            if sum(int(part, 16) / 16 ** len(part) for part in answer[1].split("/")) > 3 / 2:
                yield LightTerminal()
            if not (data := data.replace(answer[0], "")):
                return
        yield from self._feed_keys(data)

    def _feed_keys(self, data: str) -> Iterable[Message]:
        marker = BRACKETED_PASTE_START if self._paste is None else BRACKETED_PASTE_END
        _, marked, rest = (self._tail + data).partition(marker)
        piece = data[: len(data) - len(rest)]
        self._tail = "" if marked else (self._tail + data)[-len(marker) :]
        if self._paste is None:
            yield from [Burst(piece)] if self._is_paste(piece) else super().feed(piece)
            self._paste = [] if marked else None
        else:
            self._paste.append(piece)
            if marked:
                text, self._paste = "".join(self._paste).removesuffix(marker), None
                yield from (Paste(text) for _ in super().feed(marker))
        if rest:
            yield from self.feed(rest)

    def _is_paste(self, data: str) -> bool:
        within_sequence = self._timeout_time is not None
        return not within_sequence and bool(_PASTED.search(data)) and not _CONTROL_KEYS.search(data)

    def _sequence_to_key_events(self, sequence: str, alt: bool = False) -> Iterable[Key]:
        if sequence in _ENTERS:
            yield Key(_ENTERS[sequence], None)
        elif committed := _COMMITTED_TEXT.fullmatch(sequence):
            # Textual would name each character after the key that committed it, which may be Enter.
            for code in committed[1].split(":"):
                if len(code) < 8 and int(code) <= sys.maxunicode:
                    yield from super()._sequence_to_key_events(chr(int(code)))
        elif not _UNFINISHED.fullmatch(sequence):  # Textual's pattern takes cubic time to turn these down.
            yield from super()._sequence_to_key_events(sequence, alt)


class PosixKeyParser(KeyParser):
    """Until the App takes the terminal over, the terminal turns Enter into the line feed that Ctrl+J sends."""

    def __init__(self, debug: bool = False) -> None:
        super().__init__(debug)
        self._typed_ahead = bool(select.select([0], [], [], 0)[0])

    def _feed_keys(self, data: str) -> Iterable[Message]:
        if not self._typed_ahead:
            return super()._feed_keys(data)
        self._typed_ahead, data = False, data.replace("\n", "\r")
        if len(data) > _MOST_TYPED_AHEAD:
            return super()._feed_keys(data)
        # The keys come all at once, which the prompt would take for a paste.
        messages = [message for character in data for message in KeyParser._feed_keys(self, character)]
        for earlier, message in enumerate(reversed(messages)):
            message.time -= earlier * _KEY_SECONDS
        return messages


def install_key_parser() -> None:
    """Call before the App runs."""
    # An input method commits a whole phrase as one key sequence, far longer than Textual waits for.
    _xterm_parser._MAX_SEQUENCE_SEARCH_THRESHOLD = 16_384
    if sys.platform == "win32":
        from textual.drivers import win32

        vars(win32).update(XTermParser=KeyParser)
    else:
        from textual.drivers import linux_driver

        # Without these two flags text arrives as plain UTF-8, and Shift+Enter can still be told from Enter.
        vars(linux_driver).update(XTermParser=PosixKeyParser, KITTY_REPORT_ALL_KEYS=0, KITTY_REPORT_ASSOCIATED_TEXT=0)


def bindings_for(node: DOMNode, key: str) -> Sequence[Binding]:
    """A node's bindings of a key, as the user has rebound them.

    Textual runs a binding only once its key has bubbled to the App, by when later letters are already typed.
    """
    bindings = node._bindings
    if keymap := node.app._keymap:
        bindings = bindings.copy()
        bindings.apply_keymap(keymap)
    return bindings.key_to_bindings.get(key, ())


async def opened(screen: Screen[Any]) -> None:
    """Wait until a screen has its widgets. Textual drops the keys that come before."""
    await screen._mounted_event.wait()


# Timers, text boxes and scrolling


def after(owner: MessagePump, seconds: float, callback: TimerCallback) -> Timer:
    """Use it for `set_timer`, whose only tick is skipped if the process stalls for that long just as it starts."""
    timer = owner.set_timer(seconds, callback, pause=True)
    timer._skip = False
    timer.resume()
    return timer


def spawn(owner: DOMNode, work: Callable[P, Awaitable[object]], *arguments: P.args, **options: P.kwargs) -> None:
    """Run `work` in a worker. Given a coroutine, Textual leaves a warning on the terminal if a quit overtakes it."""
    call: Any = functools.partial(work, *arguments, **options)
    owner.run_worker(call, name=work.__name__)


class FixedTextArea(TextArea):
    """Survives an undo that takes the scrollbar away while the cursor is still on a line that is gone."""

    def _recompute_cursor_offset(self) -> None:
        self._cursor_offset = self.wrapped_document.location_to_offset(self.clamp_visitable(self.cursor_location))


def set_virtual_size(view: ScrollView, size: Size) -> None:
    """Assigning `virtual_size` would lay out the whole screen for every line that streams in."""
    view.set_reactive(ScrollView.virtual_size, size)
    view._scroll_update(size)


# Drawing


def lines_of(screen: Screen[Any]) -> list[Strip]:
    """All that a screen shows. Textual's own way to them, through Rich, splits and measures each line again."""
    return screen._compositor.render_strips()


def forget_removed_widgets() -> None:
    """A cache of colours holds on to the drawn lines of the last thousand widgets, which slows each collection."""
    StylesCache.get_inner_outer.cache_clear()


# The terminal, to which Textual gives an App no public way


def write_to_terminal(app: App[Any], codes: str) -> None:
    """In order with the frames, which another thread writes."""
    if app._driver:
        app._driver.write(codes)


def switch_mouse(app: App[Any], on: bool) -> None:
    driver = app._driver
    # Only drivers of real terminals have these, and they do nothing while `_mouse` is false.
    if switch := getattr(driver, "_enable_mouse_support" if on else "_disable_mouse_support", None):
        vars(driver)["_mouse"] = True
        switch()
        vars(driver)["_mouse"] = on


# Errors in widgets


class SturdyApp(App[None], inherit_bindings=False):
    """An App that outlives its widgets' errors. Textual would end on the first, and take the running turn with it."""

    def __init__(self, ansi_color: bool | None = None) -> None:
        super().__init__(ansi_color=ansi_color)
        self.faults: dict[str, BaseException] = {}
        """The first error from each line of code. One in `render` comes again with every frame."""
        self.drawn = asyncio.Event()

    def announce_fault(self, text: str, error: BaseException) -> None:
        raise NotImplementedError

    def on_ready(self) -> None:
        self.drawn.set()

    def survive(self, error: BaseException) -> None:
        if self._exit or self._closing or not self._running:
            # On the way out Textual mounts no more children, so a screen that was opening finds its parts missing.
            log.debug("A part of the screen failed while it closed", exc_info=error)
            return
        error = error.error if isinstance(error, WorkerFailed) else error
        frames = traceback.extract_tb(error.__traceback__)
        place = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else repr(error)
        if place not in self.faults:
            self.faults[place] = error
            log.error("A part of the screen failed", exc_info=error)
            what = f"{type(error).__name__}: {error}"[:300]
            self.call_later(
                self.announce_fault, tr("A part of the screen failed ({what}). The session goes on.", what=what), error
            )

    def _handle_exception(self, error: Exception) -> None:
        if self.drawn.is_set():
            self.survive(error)
        else:
            # With no screen yet there is nowhere to show it, and nothing to go on with.
            log.error("The screen could not start", exc_info=error)
            super()._handle_exception(error)


def _survived(pump: MessagePump, error: Exception) -> bool:
    if not isinstance(app := pump.app, SturdyApp) or (pump is app and not app.drawn.is_set()):
        return False
    app.survive(error)
    return True


def _guard(kind: type[Widget], name: str, fallback: Callable[..., object]) -> None:
    method = getattr(kind, name)

    @functools.wraps(method)
    def guarded(widget: Widget, *arguments: Any, **options: Any) -> object:
        try:
            return method(widget, *arguments, **options)
        except Exception as error:
            if not _survived(widget, error):
                raise
            return fallback(*arguments, **options)

    setattr(kind, name, guarded)


def _blank(crop: Region) -> list[Strip]:
    return [Strip.blank(crop.width)] * crop.height


async def _dispatch_guarded(pump: MessagePump, message: Message) -> None:
    try:
        await _dispatch(pump, message)
    except Exception as error:
        if not _survived(pump, error):
            raise


# Textual has no hook here: an error that leaves these stops a widget's messages, or every later frame, for good.
_dispatch = MessagePump._dispatch_message
MessagePump._dispatch_message = _dispatch_guarded  # type: ignore[assignment]
_guard(Widget, "render_lines", _blank)
_guard(TextArea, "render_lines", _blank)
_guard(Widget, "_get_box_model", lambda *_, **__: BoxModel(Fraction(1), Fraction(1), Spacing()))
