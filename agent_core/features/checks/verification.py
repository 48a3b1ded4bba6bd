"""Brings the checks of one folder up to date, with the runs on the earlier files that their results call for."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import ToolError
from jace.agent_core.events import Notice
from jace.agent_core.events.checks import ChecksReported
from jace.agent_core.features.checks.affected import AffectedTests
from jace.agent_core.features.checks.baseline import as_it_was
from jace.agent_core.features.checks.comparison import adds_an_exit, has_lost_tests, new_failures
from jace.agent_core.features.checks.consent import checks_of, may_run_unasked, refusal
from jace.agent_core.features.checks.file_state import FileState
from jace.agent_core.features.checks.findings import Findings
from jace.agent_core.features.checks.record import Record, Result, described
from jace.agent_core.features.checks.running import Output, allowed, labelled, run_command
from jace.agent_core.features.checks.weakening import weakened
from jace.agent_core.features.undo.feature import Undo
from jace.agent_core.text.language import language, marked, speaking, tr
from jace.agent_core.tools.base import RunContext
from jace.agent_core.workspace.check_commands import Check, named_check
from jace.agent_core.workspace.project_scripts import ProjectScripts
from jace.agent_core.workspace.runners import going_on

_ROUNDS = 3
"""How often the checks run if the files change meanwhile, as when one of them formats the code."""
_CHECK = marked("Check")


class Verification:
    """One turn's checking of one folder. `report` is true at any moment, also after a cancel."""

    def __init__(
        self,
        checks: Sequence[Check],
        began_with: Sequence[Check] | None,
        record: Record,
        affected: AffectedTests,
        runner: Runner,
        context: RunContext,
    ) -> None:
        """`began_with` are the folder's checks before the turn, or `None` if `checks` hold whatever it has."""
        self.findings = Findings(checks, began_with, record, context)
        self.record, self._affected, self._runner, self._context = record, affected, runner, context
        self._weakened_at = ""
        """The digest of the state whose weakened tests are known."""
        self._left: FileState | None = None
        """The files as `run` has left them, unless it has more to do."""

    @property
    def is_empty(self) -> bool:
        """Whether there is no check, and nothing to compare the tests with."""
        return not (self.findings.checks or self.record.before)

    async def find_again(self) -> None:
        """The model's fixes may have taken a check away, or put one back."""
        findings = self.findings
        if findings.began_with is not None:
            findings.checks, findings.unallowed = await checks_of(self._context), []

    async def ask(self) -> None:
        """Learn whether the checks may run. A turn that changes which they are does not void the user's yes."""
        findings = self.findings
        before, context = findings.began_with or (), self._context
        added = [check for check in findings.checks if check.command not in {each.command for each in before}]
        asked = findings.checks if added else before
        why = await refusal(asked, context, record=self.record) if asked else ""
        if why and added and before and await may_run_unasked(before, context):
            findings.checks = [check for check in findings.checks if check not in added]
            findings.unallowed = [(check, why) for check in added]
            why = ""
        findings.why_not_run = why

    async def run(self, again: bool = False) -> str:
        """Run what is stale, or with `again` everything. Returns what the model must fix, if anything."""
        findings = self.findings
        self._left = None
        findings.unfinished.clear()
        findings.parts.clear()
        findings.stand_ins.clear()
        if again:
            self.record.too_slow.clear()
        for _ in range(_ROUNDS):
            now, ran = await self.record.states.take(), False
            for check in findings.checks:
                if check.command in findings.unfinished or not (again or self._is_due(check, now)):
                    continue
                # Once the model has a failing test to fix, it does not wait for any suite.
                if check.kind == "test" and any(findings.failed_part(each, now) for each in findings.checks):
                    continue
                now = now if again else await self._run_affected(check, now)
                if not (findings.failed_part(check, now) or check.command in self.record.too_slow):
                    now, ran = await self._run(check, now, self._context), True
            again = False
            if not (ran and any(self._is_due(check, now) for check in findings.checks)):
                break
        failed = [
            check for check in findings.checks if check.command not in findings.required and self._failed(check, now)
        ]
        await self._learn_old_failures({check: check.command for check in [*failed, *await self._doubted(now)]}, now)
        for check in failed:
            now = await self._get_past_old_failure(check, now)
        await self._weakening(now)
        feedback = findings.feedback(now)
        self._left = None if feedback else now
        return feedback

    async def report(self) -> ChecksReported:
        findings = self.findings
        now = await self.record.states.take()
        report = findings.report(now, await self._weakening(now))
        if language() == "en":
            return report
        with speaking("en"):
            before = self.record.before if report.weakened else None
            found = await weakened(before, now, self.record.states, self._may_read) if before else ()
            return replace(report, english_line=findings.report(now, found).line)

    async def taken_away(self) -> list[Check]:
        """The checks that the turn has removed, or left with far fewer tests."""
        findings = self.findings
        now = self._left or await self.record.states.take()
        return (
            []
            if findings.why_not_run
            else [*findings.gone, *(each for each in findings.checks if findings.lost(each, now))]
        )

    def _may_read(self, path: str | Path) -> bool:
        return self._context.policy.may_read(str(self._context.workspace.root / path))

    async def _weakening(self, now: FileState) -> tuple[str, ...]:
        findings = self.findings
        if (before := self.record.before) and self._weakened_at != now.digest:
            findings.weakened = await weakened(before, now, self.record.states, self._may_read)
            self._weakened_at = now.digest
        return findings.weakened

    async def _doubted(self, now: FileState) -> list[Check]:
        """The checks whose pass may have left tests out, which a run on the earlier files will show."""
        findings = self.findings
        record = self.record
        results = {check: record.at(check.command, now) for check in findings.checks if check.kind == "test"}
        runs = {check: result.ran for check, result in results.items() if result and result.ran.tests is not None}
        if not (runs and record.before):
            return []
        findings.may_exit = await adds_an_exit(record.before, now, record.states)
        rewritten = {check.command for check in findings.began_with or () if check not in findings.checks}
        return [
            check
            for check, ran in runs.items()
            if findings.may_exit
            or ran.unsure
            or check.command in rewritten
            or has_lost_tests(ran, record.most_tests(check.command), may_exit=False)
        ]

    async def _get_past_old_failure(self, check: Check, now: FileState) -> FileState:
        """An old failure that stops a check hides what follows it, so run the check in a way that goes on."""
        findings = self.findings
        old, result = findings.old(check), self.record.at(check.command, now)
        if not (old and result) or old.passed or old.empty:
            return now
        project = ProjectScripts(self._context.workspace.root, self._may_read)
        stand_ins = list(map(named_check, await asyncio.to_thread(going_on, check.command, project)))
        if not (old.unreached or (len(stand_ins) > 1 and not new_failures(result.ran, old))):
            return now
        for each in stand_ins:
            now = await self._run(each, now, None) if self._is_due(each, now) else now
        results = [self.record.at(each.command, now) for each in stand_ins]
        if results and all(result and not result.ran.empty for result in results):
            findings.stand_ins[check.command] = stand_ins
            await self._learn_old_failures({each: each.command for each in stand_ins if self._failed(each, now)}, now)
        return now

    def _is_due(self, check: Check, now: FileState) -> bool:
        result = self.record.at(check.command, now)
        return not (result and (result.ran.passed or result.output))

    def _failed(self, check: Check, now: FileState) -> bool:
        result, stopped = self.record.at(check.command, now), self.findings.unfinished.get(check.command)
        return stopped.started if stopped else bool(result and result.output)

    async def _run(self, check: Check, start: FileState, told: RunContext | None) -> FileState:
        """Run a check, and return the files as it leaves them."""
        if self.record.before and self._context.workspace is self._runner.workspace():
            self._runner.feature(Undo).expect_check(start.changed_since(self.record.before))
        is_part = check in self.findings.parts.values()
        output = await self._output(check.command, self._context, marked("Affected tests") if is_part else _CHECK)
        if output.unfinished:
            self.findings.unfinished[check.command] = output
            return await self.record.states.take()
        return await self.record.add(check, output, start, told)

    async def _run_affected(self, check: Check, now: FileState) -> FileState:
        findings = self.findings
        if not (part := await self._affected.of(check, now, self._context)):
            return now
        findings.parts[check.command] = part.check
        if part.check.command not in findings.unfinished and self._is_due(part.check, now):
            now = await self._run(part.check, now, None)
        # Some tests fail when they run without the others, so only the same part can tell which failures are new.
        if self._failed(part.check, now) and part.before:
            await self._learn_old_failures({part.check: part.before}, now)
        return now

    async def _output(self, command: str, context: RunContext, verb: str = _CHECK) -> Output:
        shown = labelled(replace(allowed(context), confined=self._context.confined), verb)
        return await run_command(command, self._runner, shown, context.config.settings.commands.max_timeout)

    async def _learn_old_failures(self, failed: Mapping[Check, str], now: FileState) -> None:
        """`failed` has, for each check, its command for the files as they were."""
        findings = self.findings
        record, before = self.record, self.record.before
        if not before or not (unknown := [check for check in failed if not record.at(check.command, before)]):
            return
        self._context.emit(Notice(text=tr("Running it on a copy of the files as they were, to tell what is new.")))
        try:
            async with as_it_was(before, now, record.states, self._runner, self._context) as context:
                for check in unknown:
                    if not (output := await self._output(failed[check], context)).unfinished:
                        record.remember(Result(described(check, output, before.digest)))
                        findings.compared_late.update([check.command] if now.installs != before.installs else [])
                    elif output.started and check.command in findings.unfinished:
                        del findings.unfinished[check.command]
                        record.too_slow[check.command] = output.seconds
        except (ToolError, OSError) as error:
            self._context.emit(
                Notice(level="warning", text=tr("No copy was made, so all count as new. {error}", error=error))
            )
