"""A session without a full screen: feeds a front end the bus, puts its questions, and runs what the user sends."""

import asyncio
import contextlib
from collections.abc import Coroutine, Sequence
from typing import Any, Literal, Protocol

from jace.agent_core import events as ev
from jace.agent_core.agent import Agent
from jace.agent_core.commands.dispatch import run_command
from jace.agent_core.engine.task_set import TaskSet
from jace.agent_core.errors import JaceError, NoModel
from jace.agent_core.events.client import is_command
from jace.agent_core.events.progress import Roster
from jace.agent_core.llm.client import preload
from jace.app.console.dialogue import Dialogue
from jace.app.console.questions import put
from jace.app.console.recap import recap
from jace.app.signals import on_signals

_FRAME = 1 / 30


class FrontEnd(Protocol):
    interactive: bool
    """A person types, and not a script."""

    @property
    def dialogue(self) -> Dialogue: ...

    def apply(self, events: Sequence[ev.Event]) -> None: ...

    def give_back(self, text: str) -> None:
        """A message that the agent never read."""
        ...

    def interrupt(self) -> None:
        """SIGINT."""
        ...

    async def converse(self) -> None:
        """Pass the user's lines to the session. It is cancelled when the session is left."""
        ...


class Session:
    def __init__(self, agent: Agent, front_end: FrontEnd) -> None:
        self.agent = agent
        self.last_status: ev.Status = "success"
        self.waiting: tuple[ev.Waiting, ...] = ()
        self._front_end = front_end
        self._events = agent.events(after=0)
        self._recapped = 0
        self._roster = Roster()
        self._questions: asyncio.Queue[ev.QuestionAsked] = asyncio.Queue()
        self._asking: dict[str, asyncio.Task[None]] = {}
        self._floor = asyncio.Lock()
        self._tasks, self._jobs = TaskSet(), TaskSet()
        """All that it has started, and of those the ones that make it busy."""
        self._changed = asyncio.Event()
        self._ending: asyncio.Future[int] = asyncio.get_running_loop().create_future()

    async def run(self) -> int:
        """Start the agent, converse and close it. Returns the exit code."""
        on_signals(lambda _: self._front_end.interrupt(), "SIGINT")
        on_signals(lambda number: self.leave(128 + number), "SIGTERM", "SIGHUP", "SIGQUIT")
        try:
            await self.agent.start()
            self.flush()
            self._start_job(self._get_ready())
            for work in (self._front_end.converse(), self._follow(), self._put_questions()):
                self._spawn(work)
            return await self._ending
        finally:
            await self._tasks.stop()
            self.cancel()
            await self.settle()
            await self.agent.close()

    @property
    def busy(self) -> bool:
        return bool(self._jobs) or self.agent.busy

    def take(self, line: str, when: Literal["step", "turn"] = "step") -> None:
        """Run a command or send a message, in the background."""
        if is_command(line):
            self._start_job(self._run_command(line))
        elif line.strip():
            self._send(line, when)

    def cancel(self) -> bool:
        """Stop the turn and every command. Returns whether there was any."""
        return any([self.agent.cancel(), self._jobs.cancel()])

    def leave(self, code: int = 0) -> None:
        if not self._ending.done():
            self._ending.set_result(code)

    async def settle(self) -> None:
        """Wait until nothing runs and all is printed."""
        while self.busy:
            self._changed.clear()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), _FRAME * 3)
        self.flush()

    def flush(self) -> None:
        while events := self._events.ready():
            self._show(events)

    def _show(self, events: Sequence[ev.Event]) -> None:
        shown: list[ev.Event] = []
        for event in events:
            self._roster.apply(event)
            if isinstance(event, ev.SessionStarted):
                shown += [event, *recap(self.agent)]
                self._recapped = max((stored.seq for stored in self.agent.stored()), default=0)
            elif not event.durable or event.seq > self._recapped:
                shown.append(event)
                if isinstance(event, ev.TurnEnded) and event.agent_id == ev.MAIN:
                    self.last_status = event.summary.status
            match event:
                case ev.QuestionAsked() if self.agent.is_open(event.id):
                    self._questions.put_nowait(event)
                case ev.QuestionAnswered() if event.id in self._asking:
                    self._asking[event.id].cancel()
                case ev.InboxChanged():
                    self.waiting = event.waiting
        self._front_end.apply(shown)
        if not self.agent.busy:
            self.take_back(self.waiting)
        self._changed.set()

    def take_back(self, waiting: Sequence[ev.Waiting]) -> None:
        if texts := [text for item in waiting if (text := self.agent.take_back(item.id))]:
            self._front_end.give_back("\n".join(texts))

    async def _follow(self) -> None:
        while events := await self._events.batch():
            self._show(events)
            await asyncio.sleep(_FRAME)

    async def _put_questions(self) -> None:
        while True:
            asked = await self._questions.get()
            async with self._floor:
                if self.agent.is_open(asked.id):
                    task = self._asking[asked.id] = self._spawn(self._put(asked))
                    await asyncio.wait([task])
                    del self._asking[asked.id]

    async def _put(self, asked: ev.QuestionAsked) -> None:
        dialogue = self._front_end.dialogue
        if asked.agent_id != ev.MAIN:
            dialogue.tell(f"{self._roster.name(asked.agent_id)} asks:")
        self.agent.answer(
            asked.id, await put(asked.question, dialogue, self.agent.config.settings.console.invalid_answers)
        )

    async def _get_ready(self) -> None:
        await self.agent.ask_trust()
        if self.agent.endpoint is None and self._front_end.interactive:
            await self._set_up()
        asyncio.get_running_loop().run_in_executor(None, preload)

    async def _set_up(self) -> None:
        from jace.app.console.setup import set_up

        async with self._floor:
            await set_up(self.agent, self._front_end.dialogue)

    async def _run_command(self, line: str) -> None:
        outcome = await run_command(self.agent, line)
        if outcome.action == "exit":
            self.leave()
        elif outcome.action == "setup":
            await self._set_up()
        elif outcome.action and not outcome.report:
            self.agent.emit(ev.Notice(level="warning", text=f"{line.strip()} needs the full screen: --ui full."))
        if outcome.prompt:
            self._send(outcome.prompt, "turn", outcome.mode)

    def _send(self, text: str, when: Literal["step", "turn"], mode: str = "") -> None:
        if self.agent.endpoint is None:
            if not self._front_end.interactive:
                raise NoModel(self.agent.model_problem)
            self._front_end.give_back(text)
            self._start_job(self._set_up())
            return
        try:
            self.agent.submit(text, when, mode)
        except JaceError as error:
            self._front_end.give_back(text)
            self.agent.emit(ev.Notice(level="error", text=str(error)))

    def _start_job(self, work: Coroutine[Any, Any, None]) -> None:
        self._jobs.keep(self._spawn(work))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """A task whose failure ends the session, which would else hang."""

        def done(task: asyncio.Task[None]) -> None:
            self._changed.set()
            if not task.cancelled() and (error := task.exception()) and not self._ending.done():
                self._ending.set_exception(error)

        task = self._tasks.start(work)
        task.add_done_callback(done)
        return task
