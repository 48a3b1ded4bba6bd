"""Joins snapshots and undo to an agent."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from jace.agent_core.bus import Emit
from jace.agent_core.errors import JaceError
from jace.agent_core.events import Event, SessionStarted
from jace.agent_core.events.jobs import JobEnded, JobStarted
from jace.agent_core.features.feature import Feature
from jace.agent_core.tools.base import RunContext, Tool
from jace.agent_core.tools.calls import Call
from jace.agent_core.undo.timeline import Selection, Timeline
from jace.agent_core.undo.tool import RevertTurn
from jace.agent_core.undo.worker import Worker

if TYPE_CHECKING:
    from jace.agent_core.undo.revert import Reverted

OFF = "Snapshots are off (snapshots.enabled), so nothing was saved."


class Options(TypedDict, total=False):
    """As the fields of `Revert`."""

    preview: bool
    everything: bool
    skip_conflicts: bool


class Undo(Feature):
    def __init__(self) -> None:
        self.timeline = Timeline()
        self._session = ""
        self._emit: Emit | None = None
        self._worker: Worker | None = None
        self._warmed = False
        self._jobs: dict[str, str] = {}
        """By call, the agent whose command goes on in the background."""
        self._editing = asyncio.Lock()

    def tools(self) -> Sequence[Tool[Any]]:
        return [RevertTurn(self)]

    def apply(self, event: Event) -> None:
        match event:
            case SessionStarted():
                if self._worker:
                    self._worker.abandon()
                self.timeline, self._session = Timeline(), event.session_id
                self._worker, self._warmed, self._jobs = None, False, {}
            case JobStarted():
                self._jobs[event.call_id] = event.agent_id
            case JobEnded() if (agent_id := self._jobs.pop(event.call_id, None)) and self._worker:
                if not self._worker.closing.is_set():
                    self._worker.post(lambda tracker: tracker.end(agent_id, event.call_id))
        self.timeline.apply(event)

    async def start(self, context: RunContext) -> None:
        self._emit = context.emit
        if self.timeline.turn:
            self.worker(context)

    async def stop(self) -> None:
        if self._worker:
            await self._worker.close()

    def worker(self, context: RunContext) -> Worker:
        """Made on first use. In a resumed session, it first records the calls that a crash cut short."""
        fresh = self._worker is None
        worker = self._worker = self._worker or Worker(context.config, self._session, self._emit or context.emit)
        worker.config, worker.turn = context.config, self.timeline.turn
        if fresh and context.config.settings.snapshots.enabled:
            worker.post(lambda tracker: tracker.recover())
        return worker

    async def settled(self, context: RunContext) -> Timeline:
        """The timeline, once all that has changed so far is in it. Raises `JaceError` if snapshots are off."""
        if not (context.config.settings.snapshots.enabled or self.timeline.records):
            raise JaceError(OFF)
        if self.timeline.turn:
            await self.worker(context).post(lambda tracker: tracker.catch_up())
        return self.timeline

    async def revert(
        self, context: RunContext, selection: Selection | None = None, *, agent_id: str = "", **options: Unpack[Options]
    ) -> "Reverted":
        """Take back a selection from `settled`, or all that one agent changed."""
        from jace.agent_core.undo.revert import Revert

        selection = selection or (await self.settled(context)).of_agent(agent_id)
        return await Revert(self.worker(context), context, selection, **options).run()

    async def before_tool(self, call: Call, context: RunContext) -> None:
        """The first snapshot starts while the model reads, or the user looks at an approval."""
        useful = context.asker.attended and context.policy.mode != "read-only"
        if useful and not self._warmed and context.config.settings.snapshots.enabled:
            self._warmed = True
            self.worker(context).post(lambda tracker: tracker.warm())

    @contextlib.asynccontextmanager
    async def around_tool(self, call: Call, context: RunContext) -> AsyncIterator[None]:
        if not (context.config.settings.snapshots.enabled and await _may_change_files(call, context)):
            yield
            return
        from jace.agent_core.undo.authors import Watch

        action, workspace, worker = call.action, context.workspace, self.worker(context)
        places = [workspace.resolve(path) for path in action.paths] if action.effect == "write" else []
        edit = bool(places) and not any(map(os.path.isdir, places))
        folders = (workspace.root, *context.policy.folders)
        watch = Watch(call.id, context.agent_id, worker.turn, action.command or call.tool.name, edit=edit)
        # Two edits of one file at once would each be recorded with the other's change.
        async with self._editing if edit else contextlib.nullcontext():
            running = False
            try:
                await worker.post(lambda tracker: tracker.begin(watch, action.command, places, folders))
                running = True
                yield
            finally:
                job = call.id in self._jobs
                ended = worker.post(lambda tracker: tracker.end(watch.agent_id, call.id, job))
                if running:
                    await ended

    async def after_turn(self, context: RunContext) -> None:
        if self._worker:
            self.worker(context).post(lambda tracker: tracker.end_turn())


async def _may_change_files(call: Call, context: RunContext) -> bool:
    action = call.action
    if action.command:
        return (await asyncio.to_thread(context.policy.judge, action)).risk != "safe"
    return action.effect in ("write", "shell", "commit") and not isinstance(call.tool, RevertTurn)
