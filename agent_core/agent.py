"""`Agent`: wires the core's parts together, and is all that a front end holds."""

import asyncio
import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from jace.agent_core import events as ev
from jace.agent_core.asking import Answers, Asker
from jace.agent_core.bus import Bus, Subscription
from jace.agent_core.context.history import History
from jace.agent_core.context.prompt import system_prompt
from jace.agent_core.context.size import measure
from jace.agent_core.current_model import CurrentModel
from jace.agent_core.data import encode
from jace.agent_core.errors import JaceError
from jace.agent_core.features.audit import Audit
from jace.agent_core.features.feature import Feature
from jace.agent_core.guards import Budget
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.loop import run_loop
from jace.agent_core.messages import Reply, ToolCall
from jace.agent_core.policy.policy import Policy
from jace.agent_core.questions import Answer, Confirm, Question
from jace.agent_core.run import Ending, Spec
from jace.agent_core.session.session import open_session, report_failures
from jace.agent_core.settings.config import Config, Origin
from jace.agent_core.settings.load import load
from jace.agent_core.settings.sections.permissions import PermissionMode
from jace.agent_core.settings.trust import decide
from jace.agent_core.standard import standard_features
from jace.agent_core.tools.base import RunContext, Tool, ToolResult
from jace.agent_core.tools.builtin import builtin_tools
from jace.agent_core.tools.executor import Executor
from jace.agent_core.tools.registry import Registry
from jace.agent_core.turns import Turns
from jace.agent_core.workspace.workspace import Workspace

F = TypeVar("F", bound=Feature)


class Agent:
    """One conversation in one project.

    `config` is loaded settings, or a project folder to load them for. `answers` says who answers questions:
    a subscriber (`ask`), `--yes`, or nobody. `resume` is a session's id, or `latest`.
    """

    def __init__(
        self,
        config: Config | Path | str = ".",
        *,
        answers: Answers = "no",
        resume: str | None = None,
        tools: Iterable[Tool[Any]] = (),
        features: Sequence[Feature] = (),
    ) -> None:
        self.config = config if isinstance(config, Config) else load(Origin(Path(config).resolve(), dict(os.environ)))
        self.policy = Policy(self.config)
        self.model = CurrentModel(lambda name: self._log.blobs.read(name))
        self.model.choose(self.config)
        self.workspace = Workspace(self.config.root)
        self.features = [*standard_features(), *features]
        self.tools = Registry([*builtin_tools(), *tools, *(tool for f in self.features for tool in f.tools())])
        self.history = History()
        self._asker = Asker(answers)
        self._log, self._first_events = open_session(self.config, resume, self._apply)
        self._bus = Bus(self._log)
        self._bus.listen(self._apply)
        self._turns = Turns(self._bus, self._deliver, self._react, lambda: self.session_id)
        self._state: Literal["new", "started", "closed"] = "new"

    async def start(self) -> None:
        if self._state != "new":
            return
        self._state = "started"
        report_failures(self._log, self._bus)
        for event in self._first_events:
            self.emit(event)
        self.history.settle(self._log)
        self._announce()
        await asyncio.gather(*(feature.start(self.context()) for feature in self.features))

    async def close(self) -> None:
        """Cancel the turn, stop every process, and let go of the session."""
        if self._state == "closed":
            return
        self._state = "closed"
        try:
            await self._turns.finish()
            await asyncio.gather(*(feature.stop() for feature in self.features), return_exceptions=True)
            await self.workspace.close()
            await self.model.close()
        finally:
            self._bus.close()
            self._log.close()

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    # Turns

    async def send(self, text: str) -> ev.Summary:
        """Run one turn, after any that is running. A failure or a cancel is in the summary, not raised."""
        await self.start()
        return await self._turns.send(ev.UserMessage(text=self._checked(text)))

    def submit(self, text: str, when: Literal["step", "turn"] = "step") -> None:
        """Start a turn in the background. During one, the text waits for its next step, or for its end."""
        self._turns.submit(self._checked(text), when)

    def take_back(self, waiting_id: int) -> str | None:
        """The text of a waiting message, or `None` if the agent has read it."""
        item = self._turns.inbox.take(waiting_id)
        return item.text if item else None

    def cancel(self) -> bool:
        """Returns whether a turn was running."""
        return self._turns.cancel()

    @property
    def busy(self) -> bool:
        return self._turns.busy

    async def clear(self) -> None:
        """Start the conversation over, cancelling any turn."""
        await self._turns.finish()
        self.emit(ev.Cleared())
        self._announce()

    async def rewind(self, turn: int) -> None:
        """Take the conversation back to before a turn, cancelling any that is running. Files stay as they are."""
        await self._turns.finish()
        self.emit(ev.Rewound(to_turn=turn))
        self.history.settle(self._log)
        self._announce()

    async def call(self, tool: str, arguments: dict[str, Any]) -> ToolResult:
        """Run a tool for the user, who needs no approval. Refusals hold. The model is not told."""
        context = replace(self.context(), asker=Asker("yes", by="user"))
        written = ToolCall(id=f"user_{secrets.token_hex(4)}", name=tool, arguments=encode(arguments).decode())
        (attempt,) = await Executor(self.tools, context, [self.feature(Audit)]).execute(Reply(tool_calls=(written,)))
        assert attempt.result is not None
        return attempt.result

    def feature(self, kind: type[F]) -> F:
        return next(feature for feature in self.features if isinstance(feature, kind))

    # Events and questions

    def events(self, after: int | None = None) -> Subscription:
        """Events from now on, or from after a sequence number: 0 replays the whole session."""
        return self._bus.subscribe(after)

    def emit(self, event: ev.Event) -> ev.Event:
        return self._bus.publish(event)

    async def ask(self, question: Question) -> Answer:
        return await self._asker.ask(question, self.emit)

    def answer(self, question_id: str, answer: Answer) -> bool:
        """Returns False when the question is no longer open."""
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
        return self._log.id

    @property
    def has_turns(self) -> bool:
        return self._log.last_turn > 0

    def stored(self) -> Iterator[ev.Event]:
        """The session's durable events so far, read from its log."""
        return (event for event in self._log.since(0) if event.durable)

    def read_blob(self, name: str) -> str:
        return self._log.blobs.text(name)

    def context(self) -> RunContext:
        """What the main agent's tools and hooks work with."""
        return RunContext(
            ev.MAIN,
            self.config,
            self.workspace,
            self.policy,
            self._log.blobs,
            self._asker,
            self.emit,
            self.history.seen,
            window=self.endpoint.context_window if self.endpoint else None,
        )

    # Settings

    @property
    def endpoint(self) -> Endpoint | None:
        return self.model.chosen

    @property
    def model_problem(self) -> str:
        return self.model.problem

    def configure(self, config: Config, model: str = "") -> None:
        """Go on with other settings, or another model. Raises `SettingsError` if that model cannot be used."""
        policy = self.policy if config.settings.permissions == self.config.settings.permissions else Policy(config)
        self.model.choose(config, model)
        self.config, self.policy = config, policy
        self._log.secrets |= config.secrets
        self._announce()

    def set_permissions(self, mode: PermissionMode) -> None:
        self.policy.mode = mode
        self._announce()

    async def ask_trust(self) -> None:
        """Ask once about each file of the project that waits for the user's consent."""
        for consent in [consent for consent in self.config.pending if not consent.declined]:
            answer = await self.ask(Confirm(topic="trust", title=consent.title, text=consent.text, personal=True))
            if answer.by != "user":
                continue
            try:
                decide(self.config, consent, answer.choice == "yes")
                self.configure(load(self.config.origin))
            except (JaceError, OSError) as error:
                self.emit(ev.Notice(level="error", text=str(error)))

    def _checked(self, text: str) -> str:
        if self._state == "closed":
            raise JaceError("This agent is closed. Make a new one, with `resume` to go on with its session.")
        if not text.strip():
            raise JaceError("The message is empty.")
        return text

    def _announce(self) -> None:
        endpoint = self.endpoint
        self.emit(
            ev.StatusChanged(
                model=endpoint.name if endpoint else "",
                platform=endpoint.platform if endpoint else "",
                mode="react",
                permissions=self.policy.mode,
                folder=str(self.config.root),
                counts={"tools": len(list(self.tools))} | {k: v for f in self.features for k, v in f.counts().items()},
            )
        )
        self.emit(measure(self.history, endpoint.context_window if endpoint else None))

    def _apply(self, event: ev.Event) -> None:
        if event.durable:
            self.history.apply(event)
            for feature in self.features:
                feature.apply(event)

    async def _deliver(self, message: ev.UserMessage) -> None:
        try:
            for feature in self.features:
                message = await feature.before_message(message, self.history, self.context())
        finally:
            self.emit(message)

    async def _react(self) -> Ending:
        prompt = system_prompt(self.config.root, [self.tools.prompt(), *(f.prompt() for f in self.features)])
        hooks = [Budget(self._turns.tally), self._turns, *self.features]
        spec = Spec(prompt, self.tools, self.model, self.config.settings.limits, hooks)
        try:
            return await run_loop(spec, self.history, self.context())
        finally:
            for feature in self.features:
                await feature.after_turn(self.context())
            asyncio.get_running_loop().run_in_executor(None, self._log.sync)
