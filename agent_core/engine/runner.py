"""Runs the loop for every agent of one session, on the same gate, log, features and ledger."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from jace.agent_core import events as ev
from jace.agent_core.context.history import History
from jace.agent_core.context.prompt import layer_of, system_prompt
from jace.agent_core.engine.bus import Bus
from jace.agent_core.engine.feature import Feature, Mode, make_features
from jace.agent_core.engine.guards import Budget, Recorded
from jace.agent_core.engine.loop import run_loop
from jace.agent_core.engine.run import Ending, Hook, Model, Run, Spec
from jace.agent_core.events.board import AgentEnded, AgentStarted
from jace.agent_core.policy.asking import Asker
from jace.agent_core.policy.policy import Policy
from jace.agent_core.secrets.secrets import Secrets
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.core_tables import Limits
from jace.agent_core.storage.log import SessionLog, not_rewound
from jace.agent_core.storage.tally import Tally
from jace.agent_core.text.language import Message, local, tr
from jace.agent_core.tools.base import RunContext, Tool
from jace.agent_core.tools.registry import Registry
from jace.agent_core.workspace.workspace import Workspace


class Assignment(Struct, frozen=True):
    """Which agent runs, and how it differs from the main agent."""

    agent_id: str = ev.MAIN
    prompt: str = ""
    """A last section for its system prompt."""
    tools: Registry | None = None
    role: str = ""
    """The role that chooses its model."""
    limits: Limits | None = None
    hooks: Sequence[Hook] = ()
    root: Path | None = None
    """Another folder to work in, such as a worktree."""
    model: Model | None = None
    """A model of its own, in place of its role's."""
    reads_only: bool = False
    """Whether its prompt leaves out how to change files."""


F = TypeVar("F", bound=Feature)


class Runner:
    bus: Bus
    log: SessionLog
    """The session's log. It and `bus` are set once the stored events have been through `apply`."""

    def __init__(
        self,
        config: Config,
        policy: Policy,
        model: Model,
        asker: Asker,
        added: Sequence[Feature],
        own_tools: Sequence[Tool[Any]],
    ) -> None:
        self.config = config
        self.policy = policy
        self.secrets = Secrets(config, policy.named_by_rule)
        self.model = model
        self.asker = asker
        self.features: list[Feature] = []
        self.tools = Registry()
        """Both are empty until `load_features`."""
        self.mode: str = config.settings.first_mode()
        """The mode of a turn that names none."""
        self.root: Path | None = None
        """Where an agent that is given no folder works, if not in the project. Set it before `start`."""
        self.main = Assignment()
        """How the main agent runs, if not as usual."""
        self.wake: Callable[[str], None] = lambda text: None
        """Starts a turn with this message, or steers the running one."""
        self.tally = Tally()
        """What the running turn, or else the last, did and spent."""
        self._added, self._own_tools = added, own_tools
        self._loaded = False
        self._loading = threading.RLock()
        """Guards the loading of the features, since any thread may be the first to want one."""
        self._wanting: dict[type[ev.Event], list[Feature]] = {}
        self._early: list[ev.Event] = []
        """The events from before the features were loaded."""
        self._starting: asyncio.Future[list[None]] | None = None
        self._histories = {ev.MAIN: History()}
        self._workspaces: dict[Path, Workspace] = {}

    def load_features(self) -> None:
        """Make the features and tools. Importing them is slow, so a screen draws its first frame before."""
        with self._loading:
            if not self._loaded:
                from jace.agent_core.tools.builtin import builtin_tools

                *listed, last = make_features(self)
                self.features = [*listed, *self._added, last]
                brought = [tool for feature in self.features for tool in feature.tools()]
                self.tools = Registry([*builtin_tools(), *brought, *self._own_tools])
                for event in self._early:
                    self._show_features(event)
                self._early.clear()
                self._loaded = True

    def feature(self, kind: type[F]) -> F:
        self.load_features()
        return next(feature for feature in self.features if isinstance(feature, kind))

    def apply(self, event: ev.Event) -> None:
        if not event.durable:
            return
        if isinstance(event, ev.TurnStarted):
            self.tally = Tally(event.time)
        self.tally.apply(event)
        self._histories[ev.MAIN].apply(event)
        if event.agent_id != ev.MAIN and (history := self._histories.get(event.agent_id)):
            history.apply(event)
        if not self._loaded:
            with self._loading:
                if not self._loaded:
                    self._early.append(event)
                    return
        self._show_features(event)

    def _show_features(self, event: ev.Event) -> None:
        if (kind := type(event)) not in self._wanting:
            self._wanting[kind] = [feature for feature in self.features if feature.wants_event(kind)]
        for feature in self._wanting[kind]:
            feature.apply(event)

    def history(self, agent_id: str = ev.MAIN) -> History:
        """An agent's conversation, read from the log if it has run before."""
        if agent_id not in self._histories:
            history = self._histories[agent_id] = History(agent_id)
            if agent_id in self.log.heads:
                for event in not_rewound(self.log.stored):
                    history.apply(event)
                history.settle(self.log)
        return self._histories[agent_id]

    def release(self, agent_id: str) -> None:
        """Free the memory of an agent that is done. The log has its conversation."""
        self._histories.pop(agent_id, None)

    def workspace(self, root: Path | None = None) -> Workspace:
        root = root or self.root or self.config.root
        if root not in self._workspaces:
            self._workspaces[root] = Workspace(root)
        return self._workspaces[root]

    async def leave(self, root: Path) -> None:
        """Stop what runs in a folder that is about to be removed."""
        if workspace := self._workspaces.pop(root, None):
            await workspace.close()

    def context(self, agent_id: str = ev.MAIN, root: Path | None = None) -> RunContext:
        root = root or self.root
        return RunContext(
            agent_id,
            self.config,
            self.workspace(root),
            self.policy.for_root(root, self.workspace(root).variables) if root else self.policy,
            self.log.blobs,
            self.asker,
            self.bus.publish if agent_id == ev.MAIN else partial(self.bus.publish_as, agent_id),
            self.secrets,
            self.history(agent_id).seen,
            endpoint=self.model.chosen,
            stored=self.log.stored,
            log_failure=lambda: self.log.failure,
        )

    def sections(self, tools: Registry) -> list[tuple[str, str]]:
        """What the tools and features add to the system prompt, each with its layer."""
        return [("mode", tools.prompt()), *((layer_of(feature), feature.prompt()) for feature in self.features)]

    def prepare(self, assignment: Assignment) -> Run:
        tools, context = assignment.tools or self.tools, self.context(assignment.agent_id, assignment.root)
        spec = Spec(
            system_prompt(
                self.config, context.workspace.root, self.sections(tools), assignment.prompt, assignment.reads_only
            ),
            tools,
            assignment.model or (self.model.for_role(assignment.role) if assignment.role else self.model),
            assignment.limits or self.config.settings.limits,
            [Budget(self.tally), Recorded(self.log), *assignment.hooks, *self.features],
        )
        return Run(spec, self.history(assignment.agent_id), context)

    def upcoming(self) -> History:
        """The main conversation or, before its first turn, what the first request will hold."""
        if self.history().prompt:
            return self.history()
        history = History()
        history.apply(self.prepare(Assignment()).spec.fresh_prompt())
        return history

    def modes(self) -> dict[str, Mode]:
        def react(_: ev.UserMessage, steering: Hook) -> Awaitable[Ending]:
            return self.run_main(steering)

        return {"react": react} | {name: mode for feature in self.features for name, mode in feature.modes().items()}

    async def deliver(
        self, message: ev.UserMessage, agent_id: str = ev.MAIN, root: Path | None = None
    ) -> ev.UserMessage:
        """Add a message to an agent's conversation, with all that the features add to it."""
        context = self.context(agent_id, root)
        try:
            for feature in self.features:
                message = await feature.before_message(message, self.history(agent_id), context)
        finally:
            context.emit(message)
        return message

    async def run(self, assignment: Assignment) -> Ending:
        """Have an agent answer what was delivered to it."""
        ending = await run_loop(self.prepare(assignment))
        for hook in assignment.hooks:
            ending = hook.ending(ending)
        return ending

    async def run_main(self, steering: Hook) -> Ending:
        return await self.run(replace(self.main, hooks=[steering, *self.main.hooks]))

    async def run_child(
        self,
        assignment: Assignment,
        started: AgentStarted,
        opening: ev.UserMessage,
        text: str | Message = "",
        conclude: Callable[[Ending], Awaitable[Ending]] | None = None,
    ) -> Ending:
        """Run any agent but the main one, between `AgentStarted` and `AgentEnded`.

        `opening` is delivered only to a new conversation. `text` is added as it is, so nothing in it attaches a file.
        `conclude` has the last word on its outcome, and may have it go on.
        """
        agent_id, ending = assignment.agent_id, Ending("failed")
        # Once the log has an event of a new agent, the whole log would be read for its conversation.
        history = self.history(agent_id)
        elsewhere = self.workspace(assignment.root).root != self.workspace().root
        self.bus.publish_as(agent_id, replace(started, in_worktree=elsewhere))
        try:
            if not history.messages:
                await self.deliver(opening, agent_id, assignment.root)
            if text:
                self.bus.publish_as(agent_id, ev.UserMessage(text=str(text), typed=Message.of(text).translation))
            ending = await self.run(assignment)
            if conclude:
                ending = await conclude(ending)
        except asyncio.CancelledError:
            ending = Ending("cancelled")
            raise
        finally:
            self.bus.publish_as(agent_id, AgentEnded(status=ending.status, note=local(ending.reason)))
        return ending

    async def start(self) -> None:
        """Start the features, once however often it is called."""
        if self._starting is None:
            self.load_features()
            self.history().settle(self.log)
            self._starting = asyncio.gather(*(feature.start(self.context()) for feature in self.features))
        await asyncio.shield(self._starting)

    async def after_turn(self) -> None:
        for feature in self.features:
            await feature.after_turn(self.context())
        self.log.set_room_aside()
        asyncio.get_running_loop().run_in_executor(None, self.log.sync)

    async def stop(self) -> None:
        """Stop the features, then all processes. One that fails to stop is reported, and holds up no other."""
        results = await asyncio.gather(*(feature.stop() for feature in self.features), return_exceptions=True)
        for feature, result in zip(self.features, results, strict=True):
            if isinstance(result, Exception):
                name = type(feature).__name__
                logging.getLogger(__name__).error("%s failed to stop", name, exc_info=result)
                self.bus.publish(
                    ev.Notice(
                        level="warning", text=tr("{name} did not stop cleanly: {result}", name=name, result=result)
                    )
                )
        await asyncio.gather(*(workspace.close() for workspace in self._workspaces.values()))
