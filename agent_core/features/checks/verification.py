"""Brings the checks of one folder up to date, and tells the new failures from those that were there before."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from jace.agent_core.context.reminders import quoted
from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import ToolError
from jace.agent_core.events import CheckStatus, Notice
from jace.agent_core.events.checks import CheckRan, CheckRow, ChecksReported
from jace.agent_core.features.checks.affected import affected
from jace.agent_core.features.checks.baseline import as_it_was
from jace.agent_core.features.checks.file_state import FileState
from jace.agent_core.features.checks.record import Record, Result, described
from jace.agent_core.features.checks.running import Output, run_command
from jace.agent_core.features.checks.settings import CheckSettings
from jace.agent_core.features.checks.weakening import weakened
from jace.agent_core.policy.asking import Asker
from jace.agent_core.text import local_duration
from jace.agent_core.text.language import local, tr
from jace.agent_core.tools.base import RunContext
from jace.agent_core.workspace.check_commands import Check

_FEEDBACK_CHARACTERS = 12_000
_ROUNDS = 3
"""How often the checks run if the files change meanwhile, as when one of them formats the code."""
_FIX = "Fix the cause. Do not delete, skip or loosen a test or a check. Jace runs them again when you stop."


class Verification:
    """One turn's checking of one folder. `report` is true at any moment, also after a cancel."""

    def __init__(self, checks: Sequence[Check], record: Record, runner: Runner, context: RunContext) -> None:
        self.checks = checks
        self.gone: Sequence[Check] = ()
        """The checks that the turn's changes took away."""
        self.why_not_run = ""
        self.record, self._runner, self._context = record, runner, context
        self._required = context.config.table(CheckSettings).required
        self._unfinished: dict[str, Output] = {}
        """By command, the runs of this round that gave no result."""
        self._parts: dict[str, Check] = {}
        """By a check's command, the affected tests that ran first."""

    async def run(self, again: bool = False) -> str:
        """Run what is stale, or with `again` everything. Returns what the model must fix, if anything."""
        self._unfinished.clear()
        self._parts.clear()
        if again:
            self.record.too_slow.clear()
        for _ in range(_ROUNDS):
            now, ran = await self.record.states.take(), False
            for check in self.checks:
                if check.command in self._unfinished or not (again or self._is_due(check, now)):
                    continue
                # Once the model has a failing test to fix, it does not wait for any suite.
                if check.kind == "test" and any(self._failed_part(each, now) for each in self.checks):
                    continue
                now = now if again else await self._run_affected(check, now)
                if not (self._failed_part(check, now) or check.command in self.record.too_slow):
                    now, ran = await self._run(check, now, self._context), True
            again = False
            if not (ran and any(self._is_due(check, now) for check in self.checks)):
                break
        failed = [check for check in self.checks if check.command not in self._required and self._failed(check, now)]
        await self._learn_old_failures({check: check.command for check in failed}, now)
        return self._feedback(now)

    async def report(self) -> ChecksReported:
        record, context = self.record, self._context
        now = await record.states.take()

        def may_read(path: str) -> bool:
            return context.policy.may_read(str(context.workspace.root / path))

        found = await weakened(record.before, now, record.states, may_read) if record.before else ()
        rows = [self._whole_row(check, now) for check in self.checks]
        why = tr("it is no longer found")
        rows += [CheckRow(command=check.command, name=check.name, status="not_run", note=why) for check in self.gone]
        return ChecksReported(rows=tuple(rows), weakened=found)

    def _is_due(self, check: Check, now: FileState) -> bool:
        result = self.record.at(check.command, now)
        return not (result and (result.ran.passed or result.output))

    def _failed(self, check: Check, now: FileState) -> bool:
        result, stopped = self.record.at(check.command, now), self._unfinished.get(check.command)
        return stopped.started if stopped else bool(result and result.output)

    async def _run(self, check: Check, start: FileState, told: RunContext | None) -> FileState:
        """Run a check, and return the files as it leaves them."""
        output = await self._output(check.command, self._context)
        if output.unfinished:
            self._unfinished[check.command] = output
            return await self.record.states.take()
        return await self.record.add(check, output, start, told)

    async def _run_affected(self, check: Check, now: FileState) -> FileState:
        if not (part := await affected(check, now, self.record, self._runner, self._context)):
            return now
        self._parts[check.command] = part.check
        if part.check.command not in self._unfinished and self._is_due(part.check, now):
            now = await self._run(part.check, now, None)
        # Some tests fail when they run without the others, so only the same part can tell which failures are new.
        if self._failed(part.check, now) and part.before:
            await self._learn_old_failures({part.check: part.before}, now)
        return now

    def _failed_part(self, check: Check, now: FileState) -> Check | None:
        """The check's affected tests, if one has newly failed. A demand on the whole, as for coverage, is no test."""
        if not (part := self._parts.get(check.command)) or not self._row(part, now).blocks:
            return None
        result = self.record.at(part.command, now)
        return part if result is None or result.ran.counted else None

    async def _output(self, command: str, context: RunContext) -> Output:
        # The user has allowed the checks. Refusals hold, and so does a list of the only calls allowed.
        allowed = context if context.policy.confined else replace(context, asker=Asker("yes", by="user"))
        allowed = replace(allowed, confined=self._context.confined)
        return await run_command(command, self._runner, allowed, context.config.settings.commands.max_timeout)

    async def _learn_old_failures(self, failed: Mapping[Check, str], now: FileState) -> None:
        """`failed` has, for each check, its command for the files as they were."""
        record, before = self.record, self.record.before
        if not before or not (unknown := [check for check in failed if not record.at(check.command, before)]):
            return
        self._context.emit(
            Notice(text=tr("Running it on a copy of the files as they were, to tell which failures are new."))
        )
        try:
            async with as_it_was(before, now, record.states, self._runner, self._context) as context:
                for check in unknown:
                    if not (output := await self._output(failed[check], context)).unfinished:
                        record.remember(Result(described(check, output, before.digest)))
                    elif output.started and check.command in self._unfinished:
                        del self._unfinished[check.command]
                        record.too_slow[check.command] = output.seconds
        except (ToolError, OSError) as error:
            self._context.emit(
                Notice(level="warning", text=tr("No copy was made, so all count as new. {error}", error=error))
            )

    def _old(self, check: Check) -> CheckRan | None:
        """The check's run on the files before the turn, where that excuses a failure."""
        before = self.record.before
        result = before and check.command not in self._required and self.record.at(check.command, before)
        return result.ran if result else None

    def _new(self, check: Check, ran: CheckRan) -> int:
        """How many of the failures are new. The totals show those that are written in a way that Jace cannot read."""
        old = self._old(check)
        if not old:
            return 0 if ran.empty and check.command not in self._required else len(ran.failures)
        return max((Counter(ran.failures) - Counter(old.failures)).total(), ran.counted - old.counted)

    def _whole_row(self, check: Check, now: FileState) -> CheckRow:
        """A check's row, with what its affected tests have shown. They can fail it, but never pass it."""
        row, part = self._row(check, now), self._parts.get(check.command)
        if not part or self.record.at(check.command, now):
            return row
        first = self._row(part, now)
        if self._failed_part(check, now):
            return replace(
                row, status="failed", note=tr("affected tests: {note}; the rest not run", note=first.note), blocks=True
            )
        if first.status in ("passed", "failed"):
            return replace(
                row,
                note="; ".join(
                    filter(
                        None,
                        [
                            row.note,
                            tr(
                                "affected tests: {note}",
                                note=first.note or tr("passed" if first.status == "passed" else "failed"),
                            ),
                        ],
                    )
                ),
            )
        return row

    def _row(self, check: Check, now: FileState) -> CheckRow:
        status: CheckStatus = "not_run"
        note, blocks = self.why_not_run, check.command in self._required
        if stopped := self._unfinished.get(check.command):
            status, note, blocks = (
                "failed" if stopped.started else status,
                local(stopped.unfinished),
                blocks or stopped.started,
            )
        elif result := self.record.at(check.command, now):
            ran, old = result.ran, self._old(check)
            status, note, blocks = ran.status, ran.local_counts or ran.counts, bool(self._new(check, ran))
            if not ran.passed and old and not old.passed:
                new = min(self._new(check, ran), ran.counted or len(ran.failures))
                news = tr("{n:,} new", n=new) if blocks else tr("as before this turn")
                note = "; ".join(filter(None, [note, news]))
        elif check.command in self.record.too_slow:
            note = tr("it takes over {time}", time=local_duration(self.record.too_slow[check.command]))
        elif self.record.has_run(check.command):
            status = "stale"
        return CheckRow(command=check.command, name=check.name, status=status, note=note, blocks=blocks)

    def _feedback(self, now: FileState) -> str:
        parts: list[str] = []
        ran = [self._failed_part(check, now) or check for check in self.checks]
        blocking = [check for check in ran if (row := self._row(check, now)).blocks and row.status == "failed"]
        room = self._context.room(_FEEDBACK_CHARACTERS) // (len(blocking) or 1)
        for check in blocking:
            result, old = self.record.at(check.command, now), self._old(check)
            if stopped := self._unfinished.get(check.command):
                parts.append(f"`{check.command}` did not end: {stopped.unfinished}.\n{stopped.whole[-room // 4 :]}")
            elif result and result.output:
                must_pass = any(self._parts.get(command) == check for command in self._required)
                known = Counter(old.failures if old and not must_pass else ())
                apart = " Failures from before this turn are left out; leave them alone." if known else ""
                parts.append(f"`{check.command}` failed.{apart}\n{result.output.digest(room, known)}")
        return quoted("\n\n".join(["Jace ran the project's checks.", *parts, _FIX])) if parts else ""
