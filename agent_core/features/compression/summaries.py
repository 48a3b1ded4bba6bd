"""Has one conversation summarised, ahead of need or on the spot, behind a breaker."""

import asyncio
import time
from pathlib import Path

from msgspec.structs import replace

from jace.agent_core.context.history import History
from jace.agent_core.context.retelling import retold
from jace.agent_core.context.size import Thresholds, marks_for, size
from jace.agent_core.engine.forks import fork
from jace.agent_core.engine.run import Run
from jace.agent_core.errors import JaceError
from jace.agent_core.events import Notice
from jace.agent_core.events.context import SummaryWritten
from jace.agent_core.events.messages import Message, Request
from jace.agent_core.llm.tokens import estimate, estimate_request, shorten
from jace.agent_core.settings.core_tables import Context

_PROMPT = Path(__file__).with_name("summary.md")
_ROLE = "You summarise a conversation between a user and a coding agent. You were that agent."


def breaker_is_open(history: History, settings: Context) -> bool:
    return history.record.failures >= settings.failures


class Summaries:
    """Writes summaries of one conversation. A finished one is an event, so it outlives the process."""

    def __init__(self) -> None:
        self.writing: asyncio.Task[None] | None = None
        self.problem = ""
        """Why the last one failed."""
        self._last = (time.monotonic(), 0)
        """When the last one was begun, and after how many messages of the user."""

    def allowed(self, run: Run) -> bool:
        settings = run.context.config.settings.context
        return settings.summaries and not breaker_is_open(run.history, settings)

    def is_due(self, run: Run) -> bool:
        """Whether the optional timer or turn count calls for a summary."""
        settings, (then, turns) = run.context.config.settings.context, self._last
        return bool(
            (settings.summary_minutes and time.monotonic() - then >= settings.summary_minutes * 60)
            or (settings.summary_turns and len(run.history.record.instructions) - turns >= settings.summary_turns)
        )

    @property
    def under_way(self) -> bool:
        return self.writing is not None and not self.writing.done()

    def begin(self, run: Run, cut: int, marks: Thresholds, focus: str = "") -> "asyncio.Task[None]":
        """Start a summary of the first `cut` messages. The user is told of a failure."""
        history, model, emit = run.history, run.spec.model.for_role("summariser"), run.context.emit
        settings, until = run.context.config.settings.context, history.messages[cut].seq
        instruction = _PROMPT.read_text(encoding="utf-8").format(words=marks.summary * 6 // 10)
        instruction += f"\nThe user wants it to dwell on: {focus}" if focus else ""
        limit = (marks_for(model.endpoint, settings) or marks).limit
        prefix = _prefix(history, cut, int(limit / size(history).scale) - estimate(instruction))

        async def write() -> None:
            try:
                text = await fork(prefix, instruction, "summary", model, emit)
            except JaceError as error:
                self.problem = str(error)
                text = f"A summary of the conversation failed. {error}"
                if history.record.failures == settings.failures:
                    text += (
                        f" That is {settings.failures} in a row, so the breaker is open: old exchanges now go without"
                        " a summary (recall still finds them). /compress full closes it."
                    )
                emit(Notice(level="warning", text=text))
            else:
                emit(SummaryWritten(text=shorten(text, marks.summary), until=until))

        self.cancel()
        self._last = (time.monotonic(), len(history.record.instructions))
        self.writing = asyncio.create_task(write())
        return self.writing

    def cancel(self) -> None:
        if self.writing:
            self.writing.cancel()


def _prefix(history: History, cut: int, room: int) -> Request:
    """The conversation's own, which is cached. A window that cannot hold it gets a retelling."""
    prefix = replace(history.request(), messages=tuple(history.messages[:cut]))
    if estimate_request(prefix) <= room:
        return prefix
    told = Message(role="user", text=retold(prefix.messages, room * 3 // 4))
    return Request(system=_ROLE, tools=(), messages=(told,))
