"""Has one conversation summarised, ahead of need or on the spot, behind a breaker."""

import asyncio
import time
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from jace.agent_core.compression.forks import fork
from jace.agent_core.context.budget import Marks
from jace.agent_core.context.size import marks_for, size
from jace.agent_core.errors import JaceError
from jace.agent_core.events import Notice
from jace.agent_core.llm.tokens import estimate_request, shorten
from jace.agent_core.run import Run

_PROMPT = Path(__file__).with_name("summary.md")
_PROMPT_TOKENS = 200


@dataclass(frozen=True)
class Summary:
    text: str
    until: int
    """The first message that it does not cover."""
    epoch: int


class Summaries:
    def __init__(self) -> None:
        self.failures = 0
        self.problem = ""
        """Why the last one failed."""
        self._ahead: asyncio.Task[Summary | None] | None = None
        self._epoch = 0
        self._last = (time.monotonic(), 0)
        """When the last one was begun, and after how many messages of the user."""

    def allowed(self, run: Run) -> bool:
        settings = run.context.config.settings.context
        return settings.summaries and self.failures < settings.failures

    def has_ahead(self, run: Run) -> bool:
        return self._ahead is not None and self._epoch == run.history.epoch

    def is_due(self, run: Run) -> bool:
        """By the optional timer or turn count."""
        settings, (then, turns) = run.context.config.settings.context, self._last
        return bool(
            (settings.summary_minutes and time.monotonic() - then >= settings.summary_minutes * 60)
            or (settings.summary_turns and len(run.history.record.instructions) - turns >= settings.summary_turns)
        )

    def begin_ahead(self, run: Run, cut: int, marks: Marks) -> None:
        self.cancel()
        self._epoch = run.history.epoch
        self._last = (time.monotonic(), len(run.history.record.instructions))
        self._ahead = self.write(run, cut, marks)

    async def take_ahead(self, run: Run) -> Summary | None:
        """The one made ahead, if it still fits the conversation. Waits for one that is being written."""
        if not (self._ahead and self.has_ahead(run)):
            return None
        summary = await asyncio.shield(self._ahead)
        self._ahead = None
        return summary

    def fits(self, run: Run, cut: int, marks: Marks) -> bool:
        """Whether the request for a summary of the first `cut` messages is itself short enough."""
        marks = marks_for(run.spec.model.for_role("summariser").endpoint, run.context.config.settings.context) or marks
        prefix = replace(run.history.request(), messages=tuple(run.history.messages[:cut]))
        return (estimate_request(prefix) + _PROMPT_TOKENS) * size(run.history).scale <= marks.limit

    def write(self, run: Run, cut: int, marks: Marks, focus: str = "") -> "asyncio.Task[Summary | None]":
        """Of the conversation as it is now. `None` is a failure, of which the user is told."""
        history = run.history
        prefix = replace(history.request(), messages=tuple(history.messages[:cut]))
        until, epoch = history.messages[cut].seq, history.epoch
        instruction = _PROMPT.read_text(encoding="utf-8").format(words=marks.summary * 6 // 10)
        instruction += f"\nThe user wants it to dwell on: {focus}" if focus else ""

        async def ask() -> Summary | None:
            try:
                text = await fork(
                    prefix, instruction, "summary", run.spec.model.for_role("summariser"), run.context.emit
                )
            except JaceError as error:
                self._fail(run, str(error))
                return None
            self.failures = 0
            return Summary(shorten(text, marks.summary), until, epoch)

        return asyncio.create_task(ask())

    def cancel(self) -> "asyncio.Task[Summary | None] | None":
        task, self._ahead = self._ahead, None
        if task:
            task.cancel()
        return task

    def _fail(self, run: Run, problem: str) -> None:
        self.failures += 1
        self.problem = problem
        text = f"A summary of the conversation failed. {problem}"
        if self.failures == run.context.config.settings.context.failures:
            text += (
                f" That is {self.failures} in a row, so the breaker is open: old exchanges now go without a summary"
                " (recall still finds them). /compress full closes it."
            )
        run.context.emit(Notice(level="warning", text=text))
