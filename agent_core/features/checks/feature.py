"""Joins the checks to an agent: notes the files before a turn changes them, records runs, and ends the turn."""

import asyncio
import importlib
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from jace.agent_core.engine.feature import Feature
from jace.agent_core.engine.run import Ending, Hook, Run
from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import JaceError
from jace.agent_core.events import MAIN, Event, SessionStarted, ToolFinished, TurnStarted
from jace.agent_core.events.changes import FilesChanged
from jace.agent_core.events.checks import CALLER, CheckBoard, CheckRan, CheckRow, ChecksReported, ChecksWentStale
from jace.agent_core.features.checks.settings import CheckSettings
from jace.agent_core.features.undo.feature import Undo
from jace.agent_core.policy.action import Action
from jace.agent_core.task_set import TaskSet
from jace.agent_core.tools.base import RunContext
from jace.agent_core.tools.calls import Call
from jace.agent_core.tools.executor import Attempt

if TYPE_CHECKING:
    from jace.agent_core.features.checks.finish import GoOn
    from jace.agent_core.features.checks.verification import Verification
    from jace.agent_core.features.checks.watcher import Watcher
    from jace.agent_core.workspace.check_commands import Check

_LOOK_SECONDS, _LOOK_SHARE = 2.0, 0.01
"""How often the files are compared with a result, and the most of the time that this may take."""
_WARM_AFTER_SECONDS = 0.5
"""How long the model has been at its first reply when the checks get ready."""


class Checks(Feature):
    routine = (TurnStarted,)
    records_calls = True

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._board = CheckBoard()
        self._stored: dict[str, CheckRan] = {}
        """The project's newest run of each check, which after a resume may still hold."""
        self._watchers: dict[Path, Watcher] = {}
        self._mode = ""
        self._reported = False
        self._looking, self._warming = TaskSet(), TaskSet()
        self._put_back: FilesChanged | None = None
        """The newest undo, redo or restore."""
        self._warm_later: asyncio.TimerHandle | None = None

    async def start(self, context: RunContext) -> None:
        self.keep_true()

    async def stop(self) -> None:
        if self._warm_later:
            self._warm_later.cancel()
        await self._looking.stop()
        await self._warming.stop()
        for watcher in self._watchers.values():
            await watcher.record.states.close()

    def keep_true(self) -> None:
        """While a result is shown as holding, look for changes that no turn makes, as in the user's editor."""
        if self._fresh and not self._looking:
            self._looking.start(self._look_for_changes())

    def apply(self, event: Event) -> None:
        self._board.apply(event)
        match event:
            case SessionStarted():
                self._stored, self._watchers = {}, {}
            case TurnStarted():
                self._mode, self._reported = event.mode, False
                for watcher in self._watchers.values():
                    watcher.begin_turn()
            case CheckRan(in_project=True):
                self._stored[event.command] = event
            case ChecksReported():
                self._reported = True
            case FilesChanged(cause="undo" | "redo" | "restore") if self._watchers and self._board.rows:
                self._put_back = event
                self._warming.start(self._recall_passes(event))

    @property
    def rows(self) -> list[CheckRow]:
        return list(self._board.rows.values())

    def watcher(self, context: RunContext) -> "Watcher":
        from jace.agent_core.features.checks.watcher import Watcher

        if (root := context.workspace.root) not in self._watchers:
            in_project = context.workspace is self._runner.workspace()
            self._watchers[root] = Watcher(self._runner, context, self._stored.values() if in_project else None)
        return self._watchers[root]

    async def before_request(self, run: Run) -> None:
        context = run.context
        if not (run.steps or self._warm_later) and context.agent_id == MAIN and context.policy.mode != "read-only":
            self._warm_later = asyncio.get_running_loop().call_later(
                _WARM_AFTER_SECONDS, lambda: self._warming.start(self._warm(context))
            )

    async def _warm(self, context: RunContext) -> None:
        """Load the code, list the files and start the graph, all of which a turn's first change would wait for."""
        from jace.agent_core.features.checks.consent import checks_of

        with suppress(JaceError, OSError):
            if checks := await checks_of(context):
                for module in ("watcher", "finish"):
                    await asyncio.to_thread(importlib.import_module, f"{__package__}.{module}")
                await (watcher := self.watcher(context)).record.states.take()
                await watcher.prepare(checks, context)
                # The first command that is judged loads the shell's parser.
                await asyncio.to_thread(
                    context.policy.judge, Action("execute_command", "shell", command=checks[0].command)
                )

    @asynccontextmanager
    async def around_tool(self, call: Call, context: RunContext) -> AsyncIterator[None]:
        if (call.action.command or call.action.effect != "read") and not call.id.startswith(f"{CALLER}_"):
            await (watcher := self.watcher(context)).before_call(call, context)
            if call.action.command:  # It may take long, and may end the turn.
                self._prepare(watcher, context)
            watcher.is_unprepared = True
        yield

    def tool_finished(self, attempt: Attempt, finished: ToolFinished, context: RunContext) -> None:
        if watcher := self._watchers.get(context.workspace.root):
            watcher.call_finished(finished)

    async def after_calls(self, run: Run) -> None:
        if watcher := self._watchers.get(run.context.workspace.root):
            await watcher.collect(run.context)
            if watcher.is_unseen and run.context.workspace is self._runner.workspace():
                self._warming.start(self._notice_changes(run.context))
            self._prepare(watcher, run.context)  # While the model writes its next reply.

    def _prepare(self, watcher: "Watcher", context: RunContext) -> None:
        if watcher.is_unprepared:
            watcher.is_unprepared = False
            self._warming.start(watcher.prepare(watcher.began_with, context))

    async def conclude(self, ending: Ending, steering: Hook) -> Ending:
        context = self._runner.context()
        # With nobody to read the answer, the exit code is all that says whether the work was done.
        demanded = bool(context.config.table(CheckSettings).required) and not context.asker.attended
        if ending.status != "success" or not (demanded or await self._has_changed(context)):
            return ending
        go_on = None if self._mode == "merge" else lambda: self._runner.run_main(steering)
        ending, report = await self.finish(context, ending, go_on, may_skip=context.asker.attended)
        if report.line:
            context.emit(report)
        self._reported = not self._fresh or bool(report.line)
        return ending

    async def finish(
        self,
        context: RunContext,
        ending: Ending,
        go_on: "GoOn | None",
        may_skip: bool = False,
        checks: "Sequence[Check] | None" = None,
    ) -> tuple[Ending, ChecksReported]:
        """Check the work of an agent that has stopped, in its folder. `go_on` has it fix new failures."""
        from jace.agent_core.features.checks.finish import finish

        verification = await self.verification(context, checks)
        if verification.is_empty:
            return ending, ChecksReported(rows=())
        return await finish(verification, ending, context, go_on, may_skip)

    async def verification(self, context: RunContext, checks: "Sequence[Check] | None" = None) -> "Verification":
        """`checks` are run in place of those that the folder has now."""
        from jace.agent_core.features.checks.consent import checks_of
        from jace.agent_core.features.checks.verification import Verification

        await (watcher := self.watcher(context)).collect(context)
        if context.policy.mode == "sandboxed":
            context = replace(context, confined=True)
        found = await checks_of(context) if checks is None else checks
        began_with = watcher.began_with if checks is None else None
        return Verification(found, began_with, watcher.record, watcher.affected, self._runner, context)

    async def after_turn(self, context: RunContext) -> None:
        """A turn that was cut short runs nothing, but still says how the checks stand."""
        if self._warm_later:
            self._warm_later.cancel()
        self._warm_later = None
        self.keep_true()
        if self._reported:
            return
        if await self._has_changed(context):
            verification = await self.verification(context)
            if not verification.is_empty and (report := await verification.report()).line:
                context.emit(report)
        else:
            await self._notice_changes(context)

    async def _has_changed(self, context: RunContext) -> bool:
        watcher = self._watchers.get(context.workspace.root)
        return bool(watcher and await watcher.has_changed())

    @property
    def _fresh(self) -> list[str]:
        return [row.command for row in self._board.rows.values() if row.status in ("passed", "failed")]

    async def _notice_changes(self, context: RunContext) -> None:
        rows = dict(self._board.rows)
        # A check that has ended meanwhile may have run on newer files.
        if self._fresh and not await self.watcher(context).any_holds(self._fresh) and rows == self._board.rows:
            context.emit(ChecksWentStale())

    async def _recall_passes(self, put_back: FilesChanged) -> None:
        """Files that are put back may be the very ones on which a check has passed."""
        context = self._runner.context()
        record = self.watcher(context).record
        now = await record.states.take()
        await self._runner.feature(Undo).settled(context)  # A revert tells of its files only once it has written them.
        if put_back is not self._put_back:  # The state may then be a mix of two moments.
            return
        for row in self.rows:
            result = record.at(row.command, now)
            if row.status == "stale" and result and result.ran.in_project and result.ran.status == "passed":
                context.emit(result.ran)
        self.keep_true()

    async def _look_for_changes(self) -> None:
        took = 0.0
        while self._fresh:
            await asyncio.sleep(max(_LOOK_SECONDS, took / _LOOK_SHARE))
            began, context = time.monotonic(), self._runner.context()
            if context.asker.attended and context.asker.watched:
                await self._notice_changes(context)
            took = time.monotonic() - began
