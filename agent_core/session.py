"""`Session`: the one interface through which every front end drives an agent.

Its calls are async, and take and return plain data, so that a socket can stand between the two.
"""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from typing import Any, Literal, Self, TypeVar

import msgspec
from msgspec import Struct

from jace.agent_core import events as ev
from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome
from jace.agent_core.commands.dispatch import run_command, run_query
from jace.agent_core.engine.feature import feature_classes
from jace.agent_core.engine.turns import cancelled
from jace.agent_core.errors import JaceError, NoModel
from jace.agent_core.events.client import Batch, CommandInfo, Result, State, half_width, is_command
from jace.agent_core.events.messages import Image
from jace.agent_core.events.plain_text import report_text
from jace.agent_core.events.questions import Answer, Question
from jace.agent_core.policy.asking import Answers
from jace.agent_core.protocol import FRAME, SessionProtocol
from jace.agent_core.settings.config import Config
from jace.agent_core.task_set import TaskSet
from jace.agent_core.text.language import tr
from jace.agent_core.workspace.checkouts import branch_at

T = TypeVar("T")


class ClientCommand(Struct, frozen=True):
    """A slash command that runs in the front end, such as one that needs the clipboard."""

    info: CommandInfo
    run: Callable[[SessionProtocol, str], Awaitable[Outcome]]
    choices: Callable[[], Sequence[str]]
    """Values of its first argument, for completion."""

    def bound_to(self, session: "Session") -> Command:
        return Command(
            run=lambda _, arguments: self.run(session, arguments),
            choices=lambda _: self.choices(),
            **msgspec.structs.asdict(self.info),
        )


class Session:
    """One conversation, as its clients see it. Work that a call has begun goes on if its caller goes away.

    A request that is not `attended` has nobody to ask: its questions get no, or yes if the session has `--yes`.
    The questions of any other request wait for `answer`, whether or not a client is reading.
    """

    def __init__(self, agent: Agent, commands: Sequence[ClientCommand] = ()) -> None:
        self._agent = agent
        agent.client_commands = [command.bound_to(self) for command in commands]
        self._commands = TaskSet()
        self._summaries: dict[int, asyncio.Future[ev.Summary]] = {}
        self._trust_asked = False
        self._draft = ""

    @classmethod
    def create(
        cls,
        config: Config,
        *,
        answers: Answers = "ask",
        resume: str | None = None,
        commands: Sequence[ClientCommand] = (),
        live_sessions: Callable[[], Mapping[str, str]] = dict,
    ) -> Self:
        """Make a new session, or read the stored one that `resume` names. On an event loop, use `open`.

        `live_sessions` gives the status of each session in a host, by id. `/resume` of one has the view `join`.
        """
        agent = Agent(config, answers=answers, resume=resume)
        agent.live_sessions = live_sessions
        return cls(agent, commands)

    @classmethod
    async def open(cls, config: Config, **options: Any) -> Self:
        """Run `create` in a thread, since it reads the log."""
        return await asyncio.to_thread(cls.create, config, **options)

    def preload(self) -> None:
        """Do the slow imports of `start` now, for a front end that has no event loop yet."""
        self._agent.runner.load_features()

    async def start(self, *, ask_trust: bool = False) -> None:
        """Load and start the features now; otherwise the first message or command does.

        With `ask_trust`, also ask about the project's files that need the user's consent, once in a session.
        """
        await asyncio.to_thread(feature_classes)
        await self._agent.start()
        if ask_trust and not self._trust_asked:
            self._trust_asked = True
            await asyncio.wait([asking := self._commands.start(self._agent.ask_trust())])
            if not asking.cancelled():
                asking.result()

    async def close(self) -> None:
        """Cancel all work, stop every process and end every stream of events."""
        await self.cancel()
        await self._commands.settle()
        await self._agent.close()

    async def detach(self) -> bool:
        """Leave, and return whether the session goes on. Only one in a host can, so this one is closed."""
        await self.close()
        return False

    def set_watched(self, watched: bool) -> None:
        """Say whether any client is there. While none is, a turn has the step limit of `jace -p`."""
        self._agent.runner.asker.watched = watched

    def set_in_person(self, in_person: bool) -> None:
        """Say whether a terminal or a page shows the session. Only then does the model ask under `--yes`."""
        self._agent.runner.asker.in_person = in_person

    def unlogged(self) -> list[str]:
        """The messages that were sent and that the log does not hold yet."""
        return self._agent.unlogged

    async def send(
        self,
        line: str,
        *,
        when: Literal["step", "turn"] = "step",
        mode: str = "",
        attachments: Sequence[ev.Attachment] = (),
        images: Sequence[Image] = (),
        attended: bool = True,
        always: bool = False,
        as_message: bool = False,
    ) -> int:
        """Begin a message or a command, and return its id at once. A message raises `NoModel` while none is set.

        During a turn, a message waits in the inbox for the next step or for the turn's end. If that turn does not
        succeed, the message stays there to be taken back, unless it is to run `always`.
        With `as_message`, the line is never a command, even if it starts with `/` or `!`.
        """
        message = ev.UserMessage(text=line, attachments=tuple(attachments), images=tuple(images))
        if is_command(line) and not as_message:
            request_id = self._agent.next_id()
            running = self._commands.start(self._command(message, (), attended, always))
            self._summaries[request_id] = asyncio.create_task(self._summary_of(running))
            return request_id
        return self._submit(message, when, mode, attended, always)

    async def command(
        self,
        line: str,
        *,
        views: Sequence[str] = (),
        attachments: Sequence[ev.Attachment] = (),
        images: Sequence[Image] = (),
        attended: bool = True,
        always: bool = False,
    ) -> Result:
        """Run a command, and send its prompt if it has one. Its failure is in the result.

        Its report is published as an event, unless the caller can show its view, which it says in `views`.
        A prompt raises `NoModel` while none is set, unless `setup` is among the views. It gets the attachments
        and images, and `always` is as for `send`.
        """
        message = ev.UserMessage(text=line, attachments=tuple(attachments), images=tuple(images))
        return await self._result_of(self._commands.start(self._command(message, views, attended, always)))

    async def wait(self, request_id: int) -> ev.Summary:
        """The summary of a message or command that was sent, once it has ended or was taken back."""
        if request_id not in self._summaries:
            raise JaceError("This session has no request {request_id}.", request_id=request_id)
        return await asyncio.shield(self._summaries[request_id])

    async def settle(self) -> None:
        """Wait until no turn and no command is running."""
        while self._commands or self._agent.busy:
            await self._commands.settle()
            await self._agent.turn_ended()

    async def ask(self, question: Question) -> Answer:
        """Ask the clients, for a command that the session was created with."""
        return await self._agent.ask(question)

    async def answer(self, question_id: str, answer: Answer) -> bool:
        """Answer a question. Returns False when it is no longer open, as when another client was first."""
        return self._agent.answer(question_id, answer)

    async def cancel(self, waiting_id: int | None = None) -> list[str]:
        """Stop the turn and all commands, and empty the inbox. With an id, only take that message out of the inbox.

        Returns the texts that the agent had not read.
        """
        ids = [item.id for item in self._agent.waiting] if waiting_id is None else [waiting_id]
        unread = [text for each in ids if (text := self._agent.take_back(each))]
        if waiting_id is None:
            self._agent.cancel()
            for task in self._commands:
                if not task.cancelling():
                    task.cancel()
        return unread

    async def state(self) -> State:
        return self._state()

    async def draft(self) -> str:
        """The unsent text that a client last set, for one that joins."""
        return self._draft

    async def set_draft(self, text: str) -> None:
        self._draft = text

    async def events(
        self,
        after: int | None = 0,
        *,
        session_id: str = "",
        until: int | Literal["now", "idle", "closed"] = "closed",
        whole: bool = False,
        pace: float = FRAME,
    ) -> AsyncGenerator[Batch]:
        """The events after number `after`, or with `None` from now on, in batches at most `pace` seconds apart.

        The first batch comes at once. They start over with `SessionStarted` when the session is another than
        `session_id`, or becomes another. `until` may be the id of a request.
        With `whole`, a large result has its text, not just the name of its blob.
        """
        agent = self._agent
        ending = asyncio.create_task(self._until(until))
        with agent.events(after if session_id in ("", agent.session_id) else 0) as reader:
            agent.greet()
            ending.add_done_callback(lambda _: reader.close())
            try:
                events = reader.ready()
                while True:
                    more = reader.behind
                    shown = tuple(map(agent.whole, events) if whole else events)
                    yield Batch(state=self._state(), events=shown, more=more)
                    await (asyncio.sleep(0) if more else reader.linger(pace))
                    events = reader.ready() if more else await reader.batch()
                    if not (events or more):
                        break
                if ending.done():
                    ending.result()
            finally:
                ending.cancel()

    async def query(self, name: str, kind: type[T], /, **arguments: Any) -> T:
        """Ask for data of the type `kind`. Neither the arguments nor the result are logged."""
        return msgspec.convert(await run_query(self._agent, name, arguments), kind)

    def _state(self) -> State:
        agent = self._agent
        agent.greet()
        return State(
            session_id=agent.session_id,
            seq=agent.runner.log.last_seq,
            title=agent.runner.log.name or agent.runner.log.title,
            branch=branch_at(agent.config.root),
            turns=agent.runner.log.last_turn,
            failed=agent.runner.log.last_turn_failed,
            busy=agent.busy,
            commands=sum(not task.done() for task in self._commands),
            jobs=any(feature.has_jobs() for feature in agent.runner.features),
            status=agent.status,
            model_problem="" if agent.endpoint else agent.model_problem,
            inbox=agent.waiting,
            questions=agent.runner.asker.open_questions,
            blobs=str(agent.runner.log.blobs.folder),
            unsaved=agent.runner.log.is_only_in_memory,
        )

    async def _until(self, until: int | str) -> None:
        if isinstance(until, int):
            await self.wait(until)
        elif until == "idle":
            await self.settle()
        elif until == "closed":
            await asyncio.Future()

    def _submit(
        self, message: ev.UserMessage, when: Literal["step", "turn"], mode: str, attended: bool, always: bool
    ) -> int:
        if self._agent.endpoint is None:
            raise NoModel(self._agent.model_problem)
        submission = self._agent.enqueue(message, when, mode, attended=attended, always=always)
        self._summaries[submission.id] = submission.summary
        return submission.id

    async def _command(self, message: ev.UserMessage, views: Sequence[str], attended: bool, always: bool) -> Result:
        line = message.text
        with self._agent.runner.asker.request(attended):
            outcome = await run_command(self._agent, line, views.__contains__)
        summary = _command_summary(self._agent.session_id, line, outcome, views)
        if outcome.prompt and self._agent.endpoint is None and "setup" in views:
            return Result(summary=summary, view="setup", unsent=outcome.prompt)
        turn = None
        if outcome.prompt:
            attachments = (*message.attachments, *outcome.attachments)
            typed = "" if outcome.prompt in line else half_width(line).strip()
            message = msgspec.structs.replace(message, text=outcome.prompt, attachments=attachments, typed=typed)
            turn = self._submit(message, "turn", outcome.mode, attended, always)
        view = outcome.action if outcome.action in (*views, "exit", "detach") else ""
        return Result(summary=summary, report=outcome.report, view=view, data=outcome.data if view else None, turn=turn)

    async def _result_of(self, command: asyncio.Task[Result]) -> Result:
        await asyncio.wait([command])
        return Result(summary=cancelled(self._agent.session_id)) if command.cancelled() else command.result()

    async def _summary_of(self, command: asyncio.Task[Result]) -> ev.Summary:
        """The summary of a command that nobody waits for, so a failure that no report tells becomes a notice."""
        try:
            result = await self._result_of(command)
        except JaceError as error:
            result = Result(summary=ev.Summary(status="failed", session_id=self._agent.session_id, reason=error.local))
        if result.summary.status == "failed" and not result.report:
            self._agent.emit(ev.Notice(level="error", text=result.summary.reason))
        return result.summary if result.turn is None else await self.wait(result.turn)


def _command_summary(session_id: str, line: str, outcome: Outcome, views: Sequence[str]) -> ev.Summary:
    """A command's report as a status and text."""
    if outcome.action not in ("", "exit", "detach", *views) and not (outcome.report or outcome.prompt):
        reason = tr("{line} needs the screen. Run it in jace-tui.", line=line.strip())
        return ev.Summary(status="failed", reason=reason, session_id=session_id)
    text = report_text(outcome.report) if outcome.report else ""
    if outcome.failed:
        return ev.Summary(status="failed", reason=text, session_id=session_id)
    return ev.Summary(status="success", answer=text, session_id=session_id)
