"""The queue of turns: runs one at a time, steers it, cancels it, and always ends it with a summary."""

import asyncio
import logging
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from jace.agent_core.context.size import size
from jace.agent_core.engine.run import Ending, Hook, Run
from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import JaceError
from jace.agent_core.events import InboxChanged, Summary, TurnEnded, TurnStarted, UserMessage, Waiting
from jace.agent_core.text.language import Message, tr

log = logging.getLogger(__name__)


class Submission(Struct, eq=False):
    """A message for the main agent, from when it is sent until the turn that reads it has ended."""

    id: int
    message: UserMessage
    when: Literal["step", "turn"] = "turn"
    mode: str = ""
    attended: bool = True
    """Whether a person is there to answer the questions of its turn."""
    always: bool = False
    """Whether it runs even if the turn before it does not succeed. If not, it then stays in the inbox."""
    logged: bool = False
    summary: asyncio.Future[Summary] = field(default_factory=asyncio.Future)


class Turns(Hook):
    """Runs the turns of one session. As a hook, it hands the running turn what the user sent meanwhile."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._inbox: list[Submission] = []
        self._task: asyncio.Task[Ending] | None = None
        self._read: list[Submission] = []
        """The message that began the running turn, then those that steered it."""

    @property
    def busy(self) -> bool:
        return self._task is not None

    @property
    def waiting(self) -> tuple[Waiting, ...]:
        return tuple(Waiting(id=s.id, text=s.message.shown, when=s.when, mode=s.mode) for s in self._inbox)

    @property
    def unlogged(self) -> list[Submission]:
        """Those that are not in the log yet, oldest first."""
        return [submission for submission in (*self._read, *self._inbox) if not submission.logged]

    def submit(self, submission: Submission) -> None:
        if not self.busy:
            self._begin(submission)
            return
        # A running turn cannot change its mode, or who answers its questions.
        if submission.mode or submission.attended != self._read[0].attended:
            submission.when = "turn"
        self._inbox.append(submission)
        self._runner.bus.publish(InboxChanged(waiting=self.waiting))

    def take_back(self, submission_id: int) -> str | None:
        """Remove a message from the inbox and return its text, or `None` if the agent has read it."""
        for submission in self._inbox:
            if submission.id == submission_id:
                self._remove(submission)
                submission.summary.set_result(cancelled(self._runner.log.id))
                return submission.message.shown
        return None

    def cancel(self) -> bool:
        """Stop the running turn, and return whether there was one. Waiting messages stay in the inbox."""
        if self._task:
            # The delay lets a new task log its message.
            asyncio.get_running_loop().call_soon(_cancel_until_done, self._task)
        return self.busy

    async def withdraw(self, submission: Submission) -> None:
        """Take a message back or, if its turn has begun, cancel that and wait for its end."""
        if submission in self._read:
            self.cancel()
            await asyncio.wait([submission.summary])
        else:
            self.take_back(submission.id)

    async def finish(self) -> None:
        """Cancel, and wait until the last event of the last turn is out."""
        while self.cancel():
            await self.ended()

    async def ended(self) -> None:
        if self._task:
            await asyncio.wait([self._task])

    def drop_waiting(self) -> None:
        for submission in list(self._inbox):
            self.take_back(submission.id)

    async def before_request(self, run: Run) -> None:
        while steering := self._steering():
            self._read.append(self._remove(steering[0]))
            await self._deliver(steering[0], replace(steering[0].message, steering=True))

    async def at_stop(self, run: Run) -> bool:
        return bool(self._steering())

    async def _deliver(self, submission: Submission, message: UserMessage) -> UserMessage:
        try:
            return await self._runner.deliver(message)
        finally:
            submission.logged = True

    def _steering(self) -> list[Submission]:
        return [submission for submission in self._inbox if submission.when == "step"]

    def _remove(self, submission: Submission) -> Submission:
        self._inbox.remove(submission)
        self._runner.bus.publish(InboxChanged(waiting=self.waiting))
        return submission

    def _begin(self, submission: Submission) -> None:
        mode = submission.mode or self._runner.mode
        self._read = [submission]
        self._task = asyncio.create_task(self._run(submission, mode))
        self._task.add_done_callback(self._end)
        self._runner.bus.publish(TurnStarted(mode=mode), turn=self._runner.log.last_turn + 1)

    async def _run(self, submission: Submission, mode: str) -> Ending:
        runner = self._runner
        with runner.asker.request(submission.attended):
            try:
                await runner.start()
                ending = await runner.modes()[mode](await self._deliver(submission, submission.message), self)
                for feature in runner.features:
                    ending = await feature.conclude(ending, self)
                return ending
            finally:
                if not submission.logged:  # The turn ended while the features were starting.
                    runner.bus.publish(submission.message)
                    submission.logged = True
                await runner.after_turn()

    def _end(self, task: asyncio.Task[Ending]) -> None:
        read, self._read, self._task = self._read, [], None
        try:
            summary = self._publish_summary(_ending(task))
        except Exception as error:
            # Raised from a callback, it would leave those who wait for the turn waiting for ever.
            for submission in read:
                submission.summary.set_exception(error)
            raise
        for submission in read:
            submission.summary.set_result(summary)
        if ready := [each for each in self._inbox if each.always or summary.status == "success"]:
            self._begin(self._remove(ready[0]))

    def _publish_summary(self, ending: Ending) -> Summary:
        summary = self._runner.tally.summary(ending.status, self._runner.log.id, ending.answer, ending.reason)
        window = self._runner.context().window
        summary = replace(summary, context=size(self._runner.history()).used, window=window, limit=ending.limit)
        ended = self._runner.bus.publish(TurnEnded(summary=summary))
        assert isinstance(ended, TurnEnded)
        return ended.summary


def cancelled(session_id: str) -> Summary:
    """The summary of a message or command that was cancelled before any turn began for it."""
    return Summary(status="cancelled", session_id=session_id, reason=tr("Cancelled."))


def _cancel_until_done(task: asyncio.Task[Ending]) -> None:
    """Cancel again only if a library has swallowed the last cancel, since a second would interrupt its clean-up."""
    if not task.done():
        if not task.cancelling():
            task.cancel()
        asyncio.get_running_loop().call_later(0.05, _cancel_until_done, task)


def _ending(task: asyncio.Task[Ending]) -> Ending:
    if task.cancelled():
        return Ending("cancelled", reason=Message("Cancelled."))
    if isinstance(error := task.exception(), JaceError):
        return Ending("failed", reason=Message.of(error), cause=error)
    if error:
        log.error("A turn failed", exc_info=error)
        reason = Message(
            "Jace hit a fault of its own ({kind}: {error}). The debug log has the details.",
            kind=type(error).__name__,
            error=error,
        )
        return Ending("failed", reason=reason)
    return task.result()
