"""`Agent`: wires the core's parts together. It is the library's interface; front ends hold a `Session`."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Literal, Self, get_args

import msgspec
from msgspec.structs import replace

from jace.agent_core import events as ev
from jace.agent_core.context.history import History
from jace.agent_core.context.size import measure
from jace.agent_core.engine.bus import Bus, Subscription
from jace.agent_core.engine.feature import Feature
from jace.agent_core.engine.runner import F, Runner
from jace.agent_core.engine.turns import Submission, Turns, cancelled
from jace.agent_core.errors import JaceError, SettingsError
from jace.agent_core.events.questions import Answer, Confirm, Question
from jace.agent_core.events.sessions import ModelChanged
from jace.agent_core.events.talk import ROUTINE
from jace.agent_core.llm.current_model import CurrentModel
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.policy.asking import Answers, Asker
from jace.agent_core.policy.policy import Policy
from jace.agent_core.policy.sandboxed_mode import is_on_offer
from jace.agent_core.secrets.events import mask_event
from jace.agent_core.settings.atomic import track_drafts
from jace.agent_core.settings.config import Config, Origin
from jace.agent_core.settings.core_tables import PermissionMode
from jace.agent_core.settings.load import load
from jace.agent_core.settings.trust import decide
from jace.agent_core.storage.opening import Found, find_session, open_session, report_failures
from jace.agent_core.text.language import local
from jace.agent_core.tools.base import RunContext, ToolResult
from jace.agent_core.tools.executor import Executor
from jace.agent_core.tools.function import ToolLike, as_tool
from jace.agent_core.tools.registry import Registry
from jace.agent_core.workspace.workspace import Workspace


class Agent:
    """One conversation in one project.

    `project` is a folder, whose settings are loaded with `settings` (by dotted key) on top, or a loaded `Config`.
    `answers` says who answers questions: the caller (`ask`), a standing `yes`, or nobody (`no`).
    `resume` is a session's id, or `latest`.
    """

    status: ev.StatusChanged
    """The status that was last announced. It is set from `greet` on."""

    def __init__(
        self,
        project: Config | Path | str = ".",
        *,
        answers: Answers = "no",
        resume: str | None = None,
        tools: Iterable[ToolLike] = (),
        settings: Mapping[str, Any] | None = None,
        features: Sequence[Feature] = (),
    ) -> None:
        if not isinstance(project, Config) and not Path(project).expanduser().is_dir():
            raise SettingsError("The project must be a folder, and {project!r} is not one.", project=str(project))
        if isinstance(project, Config):
            config = project
        else:
            config = load(Origin(Path(project).expanduser().resolve(), dict(os.environ), dict(settings or {})))
        track_drafts(config.folder("state"))
        found = find_session(config, resume)
        self.policy = Policy(found.config, self.announce)
        self.model = CurrentModel(lambda name: self.runner.log.blobs.read(name), self._emit_for_model)
        self._asker = Asker(answers)
        self.model.can_be_set_up = self._asker.attended
        self.model.choose(found.config)
        self._own_tools, self._own_features = list(map(as_tool, tools)), features
        self.runner, self._first_events, stored = self._open(found, self.policy)
        self._restore(stored, self.runner)
        self._bus = self.runner.bus = Bus(self.runner.log)
        self._bus.listen(self._apply)
        self._turns = Turns(self.runner)
        self.next_id = count(1).__next__
        """Numbers the messages and commands that are sent."""
        self.client_commands: list[Any] = []
        """The commands that a front end adds. Their type is defined in a layer above this one."""
        self.live_sessions: Callable[[], Mapping[str, str]] = dict
        """The status of each session that runs in a host, where a client could join it, by its id."""
        self._switching = asyncio.Lock()
        self._held: list[Submission] = []
        """What was submitted during a switch, for the session that it leads to."""
        self._state: Literal["new", "greeted", "started", "closed"] = "new"

    def greet(self) -> None:
        """Publish all that a screen needs for its first frame. This is the quick part of `start`."""
        if self._state == "new":
            self._state = "greeted"
            report_failures(self.runner.log, self.emit)
            for event in self._first_events:
                self.emit(event)
            self.announce()

    async def start(self) -> None:
        self.greet()
        if self._state == "greeted":
            await self.runner.start()
        if self._state == "greeted":
            self._state = "started"
            self.announce()

    async def close(self) -> None:
        """Cancel the turn, stop every process, and let go of the session."""
        if self._state == "closed":
            return
        self._state = "closed"
        try:
            await self._switched()
            await self._turns.finish()
            self._turns.drop_waiting()
            await self.runner.stop()
            await self.model.close()
        finally:
            self._bus.close()
            self.runner.log.close()

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    # Turns

    async def send(self, text: str, mode: str = "") -> ev.Summary:
        """Run one turn, after any that is running. A failure or a cancel is in the summary, not raised."""
        await self._switched()
        await self.start()
        submission = self.enqueue(
            ev.UserMessage(text=text), "turn", mode, attended=self._asker.in_attended_request, always=True
        )
        try:
            return await asyncio.shield(submission.summary)
        except asyncio.CancelledError:
            await self._turns.withdraw(submission)
            raise

    async def stream(self, text: str, mode: str = "") -> AsyncIterator[ev.Event]:
        """Run one turn and yield its events. The last is `TurnEnded`. Leaving early cancels the turn."""
        await self._switched()
        await self.start()
        with self.events() as events:
            turn = asyncio.create_task(self.send(text, mode))
            turn.add_done_callback(lambda _: events.close())
            try:
                async for event in events:
                    yield self.whole(event)
                await turn
            finally:
                turn.cancel()

    def submit(self, text: str, when: Literal["step", "turn"] = "step", mode: str = "") -> None:
        """Start a turn in the background. During one, the text waits for its next step, or for its end."""
        self.enqueue(ev.UserMessage(text=text), when, mode)

    def enqueue(
        self,
        message: ev.UserMessage,
        when: Literal["step", "turn"],
        mode: str,
        *,
        attended: bool = True,
        always: bool = False,
    ) -> Submission:
        """Like `submit`, but for a whole message. `Submission` describes the options."""
        self._check_message(message.text, mode)
        submission = Submission(self.next_id(), message, when, mode, attended, always)
        if self._switching.locked():
            self._held.append(submission)
        else:
            self.greet()
            self._turns.submit(submission)
        return submission

    @property
    def waiting(self) -> tuple[ev.Waiting, ...]:
        """The messages that were submitted during a turn, and that the agent has not read."""
        return self._turns.waiting

    @property
    def unlogged(self) -> list[str]:
        """The texts that were submitted and are not in the log yet, oldest first."""
        return [submission.message.shown for submission in (*self._turns.unlogged, *self._held)]

    def take_back(self, waiting_id: int) -> str | None:
        """Remove a waiting message and return its text, or `None` if the agent has read it."""
        return self._turns.take_back(waiting_id)

    async def turn_ended(self) -> None:
        """Wait for the end of the running turn, if there is one."""
        await self._turns.ended()

    def cancel(self) -> bool:
        """Stop the running turn. Returns whether there was one."""
        return self._turns.cancel()

    @property
    def busy(self) -> bool:
        return self._turns.busy

    async def clear(self) -> None:
        """Start the conversation over, cancelling any turn."""
        await self._turns.finish()
        self.emit(ev.Cleared())
        self.announce()

    async def rewind(self, turn: int) -> None:
        """Take the conversation back to before a turn, cancelling any that is running. Files stay as they are."""
        await self._turns.finish()
        self.emit(ev.Rewound(to_turn=turn))
        self.history.settle(self.runner.log)
        self.announce()

    async def call(self, tool: str, arguments: dict[str, Any], tools: Registry | None = None) -> ToolResult:
        """Run a tool for the user, who needs no approval. Refusals hold. The model is not told."""
        context = replace(self.context(), asker=Asker("yes", by="user"), confined=False)
        tools, hooks = tools or self.tools, [feature for feature in self.runner.features if feature.sees_user_calls]
        _, result = await Executor(tools, context, hooks).call("user", tool, arguments)
        return result

    # Events and questions

    def events(self, after: int | None = None) -> Subscription:
        """Subscribe to the events from now on, or from after a sequence number: 0 replays the whole session."""
        return self._bus.subscribe(after)

    def emit(self, event: ev.Event) -> ev.Event:
        return self._bus.publish(event)

    async def ask(self, question: Question) -> Answer:
        return await self._asker.ask(question, self.emit)

    def answer(self, question_id: str, answer: Answer) -> bool:
        """Answer an open question. Returns False when it is no longer open."""
        return self._asker.answer(question_id, answer)

    @property
    def attended(self) -> bool:
        """Whether a person answers questions."""
        return self._asker.attended

    def is_open(self, question_id: str) -> bool:
        return self._asker.is_open(question_id)

    # The session

    @property
    def session_id(self) -> str:
        return self.runner.log.id

    @property
    def has_turns(self) -> bool:
        return self.runner.log.last_turn > 0

    def stored(self) -> Iterator[ev.Event]:
        """The session's durable events so far, read from its log."""
        return self.runner.log.stored()

    def whole(self, event: ev.Event) -> ev.Event:
        """Restore to a stored event the large result that the log keeps in a separate file."""
        if isinstance(event, ev.ToolFinished) and event.blob and not event.text:
            return msgspec.structs.replace(event, text=self.read_blob(event.blob))
        return event

    def read_blob(self, name: str) -> str:
        return self.runner.log.blobs.text(name)

    async def switch(self, resume: str | None) -> None:
        """Go on in a stored session or, with `None`, a new one. Raises `SessionError`, and stays, if it cannot."""
        # A cancel must not leave the agent between two sessions.
        await asyncio.shield(self._switch(resume))
        await self.start()

    async def _switch(self, resume: str | None) -> None:
        try:
            async with self._switching:
                await self._turns.finish()
                found = await asyncio.to_thread(find_session, self.config, resume)
                elsewhere = found.config.root != self.config.root
                policy = self.policy.for_root(found.config.root) if elsewhere else self.policy
                runner, first_events, stored = await asyncio.to_thread(self._open, found, policy)
                grants = self.policy.grants()
                try:
                    if elsewhere:
                        policy.reconfigure(found.config)
                    self._restore(stored, runner)
                    if elsewhere:
                        self.model.choose(found.config)
                except JaceError:
                    runner.log.close()
                    self.policy.reconfigure(self.config)
                    self.policy.apply(grants)
                    raise
                self._turns.drop_waiting()
                await self.runner.stop()
                self.runner.log.close()
                runner.mode, runner.bus = self.runner.mode, self._bus
                runner.config = found.config if elsewhere else self.config
                runner.secrets.reconfigure(runner.config)
                self.runner, self.policy, self._first_events = runner, policy, first_events
                self._bus.switch(runner.log)
                self._turns = Turns(runner)
                self._state = "closed" if self._state == "closed" else "new"
        finally:
            held, self._held = self._held, []
            for submission in held:
                if self._state == "closed":
                    submission.summary.set_result(cancelled(self.session_id))
                else:
                    self.greet()
                    self._turns.submit(submission)

    async def _switched(self) -> None:
        """Wait for a switch that is under way."""
        async with self._switching:
            pass

    # Its parts

    @property
    def config(self) -> Config:
        return self.runner.config

    @property
    def history(self) -> History:
        return self.runner.history()

    @property
    def tools(self) -> Registry:
        self.runner.load_features()
        return self.runner.tools

    @property
    def workspace(self) -> Workspace:
        return self.runner.workspace()

    def context(self) -> RunContext:
        """What the main agent's tools and hooks work with."""
        return self.runner.context()

    def feature(self, kind: type[F]) -> F:
        return self.runner.feature(kind)

    # Settings

    @property
    def endpoint(self) -> Endpoint | None:
        return self.model.chosen

    @property
    def model_problem(self) -> str:
        return local(self.model.problem)

    def configure(self, config: Config, model: str = "") -> None:
        """Go on with other settings, or another model. Raises `SettingsError` if that model cannot be used."""
        self.model.choose(config, model)
        self.policy.reconfigure(config)
        self.runner.config = config
        self.runner.secrets.reconfigure(config)
        for feature in self.runner.features:
            feature.reconfigured()
        self.announce()

    def set_mode(self, mode: str) -> None:
        """Set how turns run from now on: `react`, `plan` or `team`."""
        self._check_mode(mode)
        self.runner.mode = mode
        self.announce()

    def set_permissions(self, mode: PermissionMode) -> None:
        """Raises `SettingsError` for `sandboxed` where the sandbox cannot work."""
        self.policy.mode = mode

    def next_permissions(self) -> None:
        modes = get_args(PermissionMode)
        mode, after = (modes * 2)[modes.index(self.policy.mode) + 1 :][:2]
        self.set_permissions(after if mode == "sandboxed" and not is_on_offer(self.config) else mode)

    async def ask_trust(self) -> None:
        """Ask once about each file of the project that waits for the user's consent."""
        for consent in [consent for consent in self.config.pending if not consent.declined]:
            answer = await self.ask(Confirm(topic="trust", title=consent.title, text=consent.text, personal=True))
            if answer.by != "user":
                continue
            try:
                await asyncio.to_thread(decide, before := self.config, consent, answer.choice == "yes")
                self.configure(await asyncio.to_thread(load, before.origin))
                if delayed := self.config.delayed_since(before):
                    self.emit(ev.Notice(text=delayed))
            except (JaceError, OSError) as error:
                self.emit(ev.Notice(level="error", text=local(error)))

    def _check_mode(self, mode: str) -> None:
        self.runner.load_features()
        if mode not in self.runner.modes():
            raise JaceError(
                "There is no mode {mode!r}. The modes are: {names}.", mode=mode, names=", ".join(self.runner.modes())
            )

    def _check_message(self, text: str, mode: str) -> None:
        if self._state == "closed":
            raise JaceError("This agent is closed. Make a new one, with `resume` to go on with its session.")
        if mode:
            self._check_mode(mode)
        if not text.strip():
            raise JaceError("The message is empty.")

    def announce(self) -> None:
        """Publish the status and the size of the context afresh."""
        endpoint = self.endpoint
        self.status = ev.StatusChanged(
            model=endpoint.name if endpoint else "",
            platform=endpoint.platform if endpoint else "",
            mode=self.runner.mode,
            permissions=self.policy.mode,
            approves_all=self._asker.answers in ("yes", "yes-or-ask"),
            folder=str(self.config.root),
            counts={"tools": len(list(self.runner.tools))}
            | {k: v for f in self.runner.features for k, v in f.counts().items()},
        )
        self.emit(self.status)
        history = self.runner.upcoming() if self._state == "started" else self.history
        self.emit(measure(history, endpoint, self.config.settings.context))

    def _wake(self, text: str) -> None:
        if self._state != "closed":
            self.submit(text)

    def _emit_for_model(self, event: ev.Event) -> None:
        """Publish an event of the model's. After a failover, the status and the context's size follow it."""
        self.emit(event)
        if isinstance(event, ModelChanged):
            self.announce()

    def _open(self, found: Found, policy: Policy) -> tuple[Runner, list[ev.Event], list[ev.Event]]:
        """Open a session: its runner, first events and stored events. It changes nothing shared, so suits a thread."""
        runner = Runner(found.config, policy, self.model, self._asker, self._own_features, self._own_tools)
        runner.wake = self._wake
        stored: list[ev.Event] = []
        if found.stored:
            runner.load_features()

        def replay(event: ev.Event) -> None:
            # `_restore` runs on the event loop, so it gets only the few events that it may need.
            if type(event) not in ROUTINE:
                stored.append(event)
            runner.apply(event)

        runner.log, first_events = open_session(found, replay)
        runner.log.mask = partial(mask_event, secrets=runner.secrets)
        return runner, first_events, stored

    def _restore(self, stored: Iterable[ev.Event], runner: Runner) -> None:
        """Replay the stored events to the parts that outlast a session."""
        try:
            for event in stored:
                self.model.apply(event)
                self.policy.apply(event)
        except JaceError:
            runner.log.close()
            raise

    def _apply(self, event: ev.Event) -> None:
        if event.durable:
            self.policy.apply(event)
        self.runner.apply(event)
