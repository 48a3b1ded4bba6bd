"""What the inline and the plain front end share: showing a session's events, asking its questions, sending lines."""

import asyncio
import os
from collections.abc import Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, Protocol

from msgspec.structs import replace

from jace.agent_core import events as ev
from jace.agent_core.errors import HostLost, JaceError, NoModel, SessionClosed
from jace.agent_core.events.client import Batch, State, is_command
from jace.agent_core.events.ledger import Bill
from jace.agent_core.events.progress import Roster
from jace.agent_core.events.questions import Choice
from jace.agent_core.protocol import FRAME, SessionProtocol
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.core_tables import Console, Ui
from jace.agent_core.storage.blobs import Blobs
from jace.agent_core.task_set import TaskSet
from jace.agent_core.text import printable
from jace.agent_core.text.language import local, tr
from jace.app.console.dialogue import Dialogue
from jace.app.console.questions import put
from jace.app.console.recap import recap
from jace.app.follower import Follower
from jace.app.host.client import RemoteSession, is_frozen, join
from jace.app.signals import on_signals
from jace.app.way_back import way_back

HUNG_UP = 129
"""The exit code when the terminal has gone, as after SIGHUP."""


class FrontEnd(Protocol):
    interactive: bool
    """Whether a person types, and not a script."""

    @property
    def views(self) -> Sequence[str]:
        """Which of the views `rewound` and `terminal` it has."""
        ...

    @property
    def dialogue(self) -> Dialogue: ...

    def apply(self, events: Sequence[ev.Event]) -> None: ...

    def give_back(self, text: str) -> None:
        """Return a message that the agent never read to the user."""
        ...

    def aside(self) -> AbstractAsyncContextManager[None]:
        """Lend the terminal to another program. Raises `JaceError` if it cannot now."""
        ...

    def interrupt(self) -> None:
        """Handle SIGINT."""
        ...

    async def converse(self) -> None:
        """Pass the user's lines to the conversation. It is cancelled when the user leaves."""
        ...


class Conversation:
    """A front end's hold on a session. Its plain methods suit key handlers: they start the work and return."""

    def __init__(self, session: SessionProtocol, config: Config, state: State, front_end: FrontEnd) -> None:
        self.session = session
        self.config = config
        """Its `ui` and `console` tables follow the session's."""
        self.state = state
        """The session's state at the last events that were shown."""
        self.bill = Bill()
        self.last_status: ev.Status = "success"
        self._front_end = front_end
        self._follower = Follower(session, FRAME)
        self._unshown: list[ev.Event] = []
        self._roster = Roster()
        self._following: asyncio.Task[None] | None = None
        self._asked = asyncio.Event()
        self._hosted = isinstance(session, RemoteSession)
        self._stops = not self._hosted
        """Leaving ends the session, and not only this client."""
        self._asking: dict[str, asyncio.Task[None]] = {}
        self._one_dialogue = asyncio.Lock()
        self._tasks = TaskSet()
        self._jobs = TaskSet()
        """Those of the tasks that make it busy."""
        self._ending: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self._quitting: asyncio.Task[None] | None = None

    async def run(self) -> int:
        """Start the session, converse and leave it. Returns the exit code."""
        on_signals(lambda _: self._front_end.interrupt(), "SIGINT")
        on_signals(lambda number: self.leave(128 + number), "SIGTERM", "SIGHUP", "SIGQUIT")
        try:
            await self._follow()
            self._start_job(self._get_ready())
            self._spawn(self._front_end.converse())
            self._spawn(self._put_questions())
            return await self._ending
        finally:
            await self._tasks.stop()
            if self._following:
                if self._stops:
                    with suppress(HostLost, SessionClosed):
                        await self._cancel()
                        await self.settle()
                self._following.cancel()
            if self._stops:
                await self.session.close()
            elif await self.session.detach():
                front_end = self.config.settings.ui.front_end
                command = way_back(f"--resume {self.state.session_id}", self.state.status.folder, front_end)
                text = tr("This session goes on. To join it again: {command}", command=command)
                if isinstance(self.session, RemoteSession) and self.session.left_frozen:
                    text = self.session.frozen_farewell
                self._front_end.apply([ev.Notice(text=text)])

    @property
    def busy(self) -> bool:
        return bool(self._jobs) or self.state.busy

    @property
    def greeting(self) -> str:
        status = self.state.status
        return printable(
            tr(
                "Jace {version} with {model} in {folder}",
                version=version("jace"),
                model=status.model or tr("no model"),
                folder=status.folder,
            )
        )

    def read_blob(self, name: str) -> str:
        return Blobs(Path(self.state.blobs)).text(name)

    def take(self, line: str, when: Literal["step", "turn"] = "step") -> asyncio.Task[None] | None:
        """Run a command or send a message, in the background."""
        return self._start_job(self._take(line, when)) if line.strip() else None

    def take_back_last(self) -> None:
        self._spawn(self._cancel(self.state.inbox[-1].id))

    def cancel(self) -> bool:
        """Stop the turn and every command. Returns whether there was any."""
        busy = self.busy
        self._jobs.cancel()
        self._spawn(self._cancel())
        return busy

    def next_permissions(self) -> None:
        self._spawn(self.session.query("next_permissions", type(None)))

    def set_draft(self, text: str) -> None:
        if not self._ending.done():
            self._spawn(self.session.set_draft(text))

    def quit(self, code: int = 0, *, cancel: bool = False) -> None:
        """Leave as `/exit` does, which in a host asks about running work. `cancel` first stops the turn."""

        async def ask() -> None:
            if cancel and not await is_frozen(self.session):
                await self._cancel()
                await self.session.settle()
            await self._run_command("/exit", code)

        if not self._hosted:
            self.leave(code)
        # The host would take a second `/exit` for a command that still runs.
        elif self._quitting is None or self._quitting.done():
            self._quitting = self._start_job(ask())

    def leave(self, code: int = 0) -> None:
        """Leave at once. A session in a host goes on while it has work."""
        if not self._ending.done():
            self._ending.set_result(code)

    async def notice(self, text: str, level: Literal["warning", "error"] = "error") -> None:
        """Publish a notice, and wait until it is shown."""
        await self.session.query("notice", type(None), text=text, level=level)
        await self._follower.flush()

    async def settle(self) -> None:
        """Wait until nothing runs and all is shown."""
        while True:
            await self._jobs.settle()
            await self.session.settle()
            await self._follower.flush()
            if not self._jobs and (await self.session.state()).idle:
                return

    async def _follow(self) -> None:
        """Start the session, and show it as it stands."""
        await self.session.start()
        self._following = self._spawn(self._show_until_closed())
        self._tasks.discard(self._following)  # It still has to show the end of a turn that leaving cancels.
        await self._follower.flush()
        if draft := await self.session.draft():
            await self.session.set_draft("")
            self._front_end.give_back(draft)

    async def _show_until_closed(self) -> None:
        await self._follower.follow(self.session.events(0, pace=0), self._show)
        raise SessionClosed("Session {id} was ended by another Jace.", id=self.state.session_id)

    async def _join(self, session_id: str) -> None:
        """Go over to a live session. This one goes on while it has work."""
        left = self.session
        assert isinstance(left, RemoteSession) and self._following
        if not (joined := await asyncio.to_thread(join, left.home, session_id)):
            return await self._run_command(f"/resume {session_id}")
        self._following.cancel()
        self.session, self._follower, self._unshown = joined, Follower(joined, FRAME), []
        self._stop_asking()
        await self._follow()
        if await left.detach():
            self._front_end.apply(
                [ev.Notice(text=tr("Session {id} goes on. /resume returns to it.", id=left.session_id))]
            )
        return None

    async def _show(self, batch: Batch) -> None:
        self._unshown += batch.events
        if batch.more:
            return  # A session that has just been opened is summed up once all of it is here.
        events, self._unshown, self.state = self._unshown, [], batch.state
        if any(isinstance(event, ev.StatusChanged) for event in events):
            await self._read_settings()
        for event in events:
            self._roster.apply(event)
            self.bill = self.bill.plus(event)
            if isinstance(event, ev.QuestionAsked) and _is_about_leaving(event) and event.id not in self._asking:
                self._stop_asking()
            elif isinstance(event, ev.QuestionAnswered) and event.id in self._asking:
                self._asking[event.id].cancel()
        if self.state.questions:
            self._asked.set()
        start = next((at for at, event in enumerate(events) if isinstance(event, ev.SessionStarted)), len(events))
        for event in events[:start]:
            if isinstance(event, ev.TurnEnded) and event.agent_id == ev.MAIN:
                self.last_status = event.summary.status
        if past := events[start + 1 :]:
            events = [*events[: start + 1], *recap(past, self.config.settings.console.recent_turns)]
        self._front_end.apply(events)
        if self.state.inbox and not self.state.busy:
            await self._cancel(*(item.id for item in self.state.inbox))

    async def _read_settings(self) -> None:
        tables = {
            name: await self.session.query("settings", kind, table=name)
            for name, kind in (("ui", Ui), ("console", Console))
        }
        self.config = replace(self.config, settings=replace(self.config.settings, **tables))

    async def _cancel(self, *waiting_ids: int) -> None:
        """Take back these waiting messages or, with none, stop all work."""
        if texts := [text for each in waiting_ids or [None] for text in await self.session.cancel(each)]:
            self._front_end.give_back("\n".join(texts))

    async def _put_questions(self) -> None:
        while True:
            await self._asked.wait()
            async with self._one_dialogue:
                self._asked.clear()
                questions = (await self.session.state()).questions
                await self._follower.flush()
                if not questions:
                    continue
                asked = next(filter(_is_about_leaving, questions), questions[0])
                if self.state.is_open(asked.id):
                    task = self._asking[asked.id] = self._spawn(self._put(asked))
                    await asyncio.wait([task])
                    del self._asking[asked.id]
                    self._asked.set()

    def _stop_asking(self) -> None:
        """Take the question off the screen. If it stays open, it is asked again."""
        for task in self._asking.values():
            task.cancel()

    async def _put(self, asked: ev.QuestionAsked) -> None:
        dialogue = self._front_end.dialogue
        if asked.agent_id != ev.MAIN:
            dialogue.tell(tr("{name} asks:", name=self._roster.name(asked.agent_id)))
        answer = await put(asked.question, dialogue, self.config.settings.console.invalid_answers)
        if self._hosted and not os.isatty(0):
            # The input ended because the terminal has gone, which is no answer.
            self.leave(HUNG_UP)
        else:
            await self.session.answer(asked.id, answer)

    async def _get_ready(self) -> None:
        await self.session.start(ask_trust=True)
        if self._front_end.interactive and not (await self.session.state()).status.model:
            await self._set_up()
        if not self._hosted:
            from jace.agent_core.llm.client import preload

            asyncio.get_running_loop().run_in_executor(None, preload)

    async def _set_up(self) -> None:
        from jace.app.console.setup import set_up

        async with self._one_dialogue:
            await self._follower.flush()
            await set_up(self.session, self._front_end.dialogue, self.notice)

    async def _take(self, line: str, when: Literal["step", "turn"]) -> None:
        try:
            await (self._run_command(line) if is_command(line) else self.session.send(line, when=when))
        except NoModel:
            if not self._front_end.interactive:
                raise
            self._front_end.give_back(line)
            await self._set_up()
        except JaceError as error:
            self._front_end.give_back(line)
            await self.notice(local(error))
        # Until `state` shows a turn that has begun, only this job makes it busy.
        await self._follower.flush()

    async def _run_command(self, line: str, exit_code: int = 0) -> None:
        result = await self.session.command(line, views=["setup", "join", *self._front_end.views])
        if result.view in ("exit", "detach"):
            self._stops |= result.view == "exit"
            self.leave(exit_code)
        elif result.view == "join":
            await self._join(result.data_as(str))
        elif result.view == "rewound":
            await self.session.query("show_report", type(None), line=line, report=result.report)
            self._front_end.give_back(result.data_as(str))
        elif result.view == "terminal":
            from jace.app.terminal_command import run_in_terminal

            async with self._one_dialogue:
                await run_in_terminal(self.session, result.data_as(str), self._front_end.aside)
        elif result.view == "setup":
            if result.unsent:
                raise NoModel((await self.session.state()).model_problem)
            await self._set_up()
        elif result.summary.status == "failed" and not result.report:
            await self.notice(tr("{command} needs the full screen: --ui full.", command=line.strip()), "warning")

    def _start_job(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        job = self._jobs.keep(self._spawn(work))
        # The front end redraws after each job, since it may no longer be busy.
        job.add_done_callback(lambda _: self._front_end.apply([]))
        return job

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Start a task whose failure ends the conversation, which would otherwise hang."""

        def done(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()) and not self._ending.done():
                self._ending.set_exception(error)

        task = self._tasks.start(work)
        task.add_done_callback(done)
        return task


def _is_about_leaving(asked: ev.QuestionAsked) -> bool:
    return isinstance(asked.question, Choice) and asked.question.topic == "exit"
