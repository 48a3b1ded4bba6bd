"""Watches the calls in one folder: what the files were before the turn, and which commands are runs of a check."""

import asyncio
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec import Struct

from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import ToolError
from jace.agent_core.events import ToolFinished
from jace.agent_core.events.checks import CheckRan
from jace.agent_core.features.checks.affected import AffectedTests
from jace.agent_core.features.checks.consent import checks_of, may_run_unasked, named_checks
from jace.agent_core.features.checks.file_state import FileState
from jace.agent_core.features.checks.matching import is_run_of, starts_alike
from jace.agent_core.features.checks.record import Record, Result
from jace.agent_core.features.checks.running import Output, read_log, variables_for
from jace.agent_core.features.checks.settings import CheckSettings
from jace.agent_core.features.jobs.feature import Jobs
from jace.agent_core.tools.base import RunContext
from jace.agent_core.tools.calls import Call
from jace.agent_core.workspace.check_commands import Check
from jace.agent_core.workspace.installs import Installs


class _Started(Struct):
    """A check that the model has started."""

    check: Check
    line: str
    state: FileState
    finished: ToolFinished | None = None


class Watcher:
    def __init__(self, runner: Runner, context: RunContext, stored: Iterable[CheckRan] | None) -> None:
        """`stored` are the session's earlier runs, or `None` for another folder than its own."""
        self.record = Record(context, in_project=stored is not None)
        self.affected = AffectedTests(self.record, runner)
        self.is_unseen = False
        """Whether a call has run since the files were last compared with the checks' results."""
        self.is_unprepared = True
        """Whether one has run since `prepare` was last started."""
        self._runner = runner
        self._checks: list[Check] | None = None
        self._started: dict[str, _Started] = {}
        self._beginning = asyncio.Lock()
        for ran in stored or ():
            self.record.remember(Result(ran))

    def begin_turn(self) -> None:
        self._checks, self.record.before, self.record.acted = None, None, False
        self.record.forget_outputs()
        self.affected = AffectedTests(self.record, self._runner)

    async def prepare(self, checks: Sequence[Check], context: RunContext) -> None:
        """Do now what the turn would otherwise wait for. It records nothing, so it may run at any time."""
        states = self.record.states
        suites = [check for check in checks if self.affected.is_long(check, context)]
        if suites and (context.policy.mode == "sandboxed" or await may_run_unasked(checks, context)):
            await self.affected.prepare(suites, await states.take(), context)
        if states.will_watch:
            await states.take()

    async def catch_up(self, context: RunContext) -> None:
        """Record the runs that have ended. The first time in a turn, also note the checks and the files."""
        record = self.record
        async with self._beginning:
            await self.collect(context)
            if self._checks is None:
                checks = await checks_of(context)
                # With no checks, the state only shows weakened tests. That is not worth a walk of any folder.
                is_cheap = context.config.table(CheckSettings).enabled and os.path.lexists(
                    context.workspace.root / ".git"
                )
                is_cheap = is_cheap or context.workspace is not self._runner.workspace()  # A worktree has git.
                record.before, self._checks = await record.states.take() if checks or is_cheap else None, checks

    async def before_call(self, call: Call, context: RunContext) -> None:
        record, action, workspace = self.record, call.action, context.workspace
        await self.catch_up(context)
        record.acted = self.is_unseen = True
        for path in action.paths if action.effect == "write" else ():
            with suppress(ToolError):
                if (real := workspace.resolve(path)).is_relative_to(workspace.root):
                    record.states.watch(real.relative_to(workspace.root).as_posix(), record.before)
        if check := self.check_run_by(action.command, action.cwd, context):
            self._started[call.id] = _Started(check, action.command, await record.states.take())
            context.variables = await variables_for(check.command, context)
        else:
            record.forget_outputs()
            if action.command:
                installs = await asyncio.to_thread(Installs, action.command, workspace.root)
                record.states.installs += installs.for_python or installs.for_node

    def check_run_by(self, command: str, folder: str, context: RunContext) -> Check | None:
        root, exact = context.workspace.root, bool(named_checks(context))
        if not command or context.workspace.resolve(folder) != root:
            return None
        return next((check for check in self._checks or () if is_run_of(check.command, command, root, exact)), None)

    @property
    def began_with(self) -> Sequence[Check]:
        """The checks that the folder had before the turn's first change."""
        return self._checks or ()

    def call_finished(self, finished: ToolFinished) -> None:
        if started := self._started.get(finished.call_id):
            started.finished = finished

    async def collect(self, context: RunContext) -> None:
        """Record the checks that the model started and that have ended, also as background jobs."""
        jobs = {job.started.call_id: job for job in self._runner.feature(Jobs).board}
        for call_id, started in list(self._started.items()):
            job, finished = jobs.get(call_id), started.finished
            if not finished or (job and not job.ended) or not self._started.pop(call_id, None):
                continue
            if job and job.ended:
                ended, passed = job.ended.code is not None, job.ended.code == 0
                log, seconds = job.started.log, job.seconds
            else:
                ended, passed = finished.display.exit_code is not None, finished.status == "ok"
                log, seconds = finished.display.log, finished.seconds
            if ended:
                whole = await read_log(context.blobs.path(log)) if log else finished.text
                output = Output(passed, whole, context.workspace.root, seconds)
                output = await asyncio.to_thread(output.judged, started.check.command)
                tells = output.passed or starts_alike(started.check.command, started.line, context.workspace.root)
                if tells and not await asyncio.to_thread(output.is_unproven, started.check.command):
                    await self.record.add(started.check, output, started.state, context)

    async def has_changed(self) -> bool:
        record = self.record
        if not (record.acted and record.before):
            return record.acted
        return record.key((await record.states.take()).digest) != record.key(record.before.digest)

    async def any_holds(self, commands: Iterable[str]) -> bool:
        """Whether one of these checks has a result for the files as they now are."""
        self.is_unseen, now = False, await self.record.states.take()
        return any(self.record.at(command, now) for command in commands)
