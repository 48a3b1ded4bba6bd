"""Joins the deltas of a fast reply, so that the log, the socket and the screen get one event for each frame."""

import asyncio

from jace.agent_core.events import CallDelta, Emit, Event, ReasoningDelta, TextDelta

_FRAME_SECONDS = 0.03


class JoinedDeltas:
    """Passes events on in order. A delta that follows another within a frame waits for the frame's end.

    So does the progress of a call, which is dropped if the call is whole by then.
    """

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._loop = asyncio.get_running_loop()
        self._kind: type[TextDelta | ReasoningDelta] = TextDelta
        self._pieces: list[str] = []
        self._call: CallDelta | None = None
        self._frame: asyncio.TimerHandle | None = None

    def emit(self, event: Event) -> Event:
        if isinstance(event, CallDelta):
            self._call = event
            self._frame = self._frame or self._loop.call_later(_FRAME_SECONDS, self._next_frame)
            return event
        if not isinstance(event, (TextDelta, ReasoningDelta)):
            self.close()
            return self._emit(event)
        if type(event) is not self._kind or self._call:
            self._flush()
        self._kind = type(event)
        self._pieces.append(event.text)
        if self._frame is None:
            self._next_frame()
        return event

    def close(self) -> None:
        """Pass on the text that waits, so that nothing is emitted later."""
        self._call = None
        self._flush()

    def _flush(self) -> None:
        if self._frame:
            self._frame.cancel()
        self._frame, pieces, self._pieces = None, self._pieces, []
        if pieces:
            self._emit(self._kind(text="".join(pieces)))
        if call := self._call:
            self._call = None
            self._emit(call)

    def _next_frame(self) -> None:
        streaming = bool(self._pieces)
        self._flush()
        if streaming:
            self._frame = self._loop.call_later(_FRAME_SECONDS, self._next_frame)
