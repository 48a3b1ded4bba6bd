"""An App that outlives its widgets' errors. Textual would end on the first, and take the running turn with it."""

import asyncio
import functools
import logging
import traceback
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from textual.app import App
from textual.box_model import BoxModel
from textual.geometry import Region, Spacing
from textual.message import Message
from textual.message_pump import MessagePump
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import TextArea
from textual.worker import WorkerFailed

log = logging.getLogger(__name__)


class SturdyApp(App[None], inherit_bindings=False):
    def __init__(self, ansi_color: bool | None = None) -> None:
        super().__init__(ansi_color=ansi_color)
        self.faults: dict[str, BaseException] = {}
        """The first error from each line of code. One in `render` comes again with every frame."""
        self.drawn = asyncio.Event()

    def announce_fault(self, text: str) -> None:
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
            self.call_later(self.announce_fault, f"A part of the screen failed ({what}). The session goes on.")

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
