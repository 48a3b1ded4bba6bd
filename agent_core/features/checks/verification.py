"""Brings the checks of one folder up to date, and tells the new failures from those that were there before."""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from jace.agent_core.context.reminders import quoted
from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import ToolError
from jace.agent_core.events import CheckStatus, Notice
from jace.agent_core.events.checks import CheckRan, CheckRow, ChecksReported
from jace.agent_core.features.checks.affected import affected
from jace.agent_core.features.checks.baseline import as_it_was
from jace.agent_core.features.checks.comparison import adds_an_exit, has_lost_tests, misses, new_failures
from jace.agent_core.features.checks.consent import checks_of, may_run_unasked, refusal
from jace.agent_core.features.checks.file_state import FileState
from jace.agent_core.features.checks.record import SOURCE, Record, Result, described
from jace.agent_core.features.checks.running import Output, run_command
from jace.agent_core.features.checks.settings import CheckSettings
from jace.agent_core.features.checks.weakening import weakened
from jace.agent_core.features.undo.feature import Undo
from jace.agent_core.policy.asking import Asker
from jace.agent_core.text import local_duration
from jace.agent_core.text.language import Message, language, local, speaking, tr
from jace.agent_core.tools.base import RunContext
from jace.agent_core.workspace.check_commands import Check, named_check
from jace.agent_core.workspace.project_scripts import ProjectScripts
from jace.agent_core.workspace.runners import going_on

_FEEDBACK_CHARACTERS = 12_000
_ROUNDS = 3
"""How often the checks run if the files change meanwhile, as when one of them formats the code."""
_FIX = "Fix the cause. Do not delete, skip or loosen a test or a check. Jace runs them again when you stop."
_UNLESS_ASKED = "Unless the user asked for that, find the cause and put it right. If they did, change nothing."


class Verification:
    """One turn's checking of one folder. `report` is true at any moment, also after a cancel."""

    def __init__(
        self,
        checks: Sequence[Check],
        began_with: Sequence[Check] | None,
        record: Record,
        runner: Runner,
        context: RunContext,
    ) -> None:
        """`began_with` are the folder's checks before the turn, or `None` if `checks` hold whatever it has."""
        self.checks = checks
        self.why_not_run: str | Message = ""
        self.removal_agreed = False
        """Whether the user wanted the checks and tests that the turn took away to go."""
        self._began_with = began_with
        self._unallowed: list[tuple[Check, str | Message]] = []
        """The checks that the turn brought in, which nobody has allowed, each with what would."""
        self._told_of: set[str] = set()
        """The checks of whose removal the model has heard."""
        self._may_exit = False
        self._weakened: tuple[str, tuple[str, ...]] = "", ()
        """The digest of a state, and how its tests were weakened."""
        self.record, self._runner, self._context = record, runner, context
        self._required = context.config.table(CheckSettings).required
        self._unfinished: dict[str, Output] = {}
        """By command, the runs of this round that gave no result."""
        self._parts: dict[str, Check] = {}
        """By a check's command, the affected tests that ran first."""
        self._stand_ins: dict[str, list[Check]] = {}
        """By a check's command, those that ran in its place to get past an old failure."""

    @property
    def is_empty(self) -> bool:
        """Whether there is no check, and nothing to compare the tests with."""
        return not (self.checks or self.record.before)

    async def find_again(self) -> None:
        """The model's fixes may have taken a check away, or put one back."""
        if self._began_with is not None:
            self.checks, self._unallowed = await checks_of(self._context), []

    async def ask(self) -> None:
        """Learn whether the checks may run. A turn that changes which they are does not void the user's yes."""
        before, context = self._began_with or (), self._context
        added = [check for check in self.checks if check.command not in {each.command for each in before}]
        asked = self.checks if added else before
        why = await refusal(asked, context) if asked else ""
        if why and added and before and await may_run_unasked(before, context):
            self.checks = [check for check in self.checks if check not in added]
            self._unallowed = [(check, why) for check in added]
            why = ""
        self.why_not_run = why

    async def run(self, again: bool = False) -> str:
        """Run what is stale, or with `again` everything. Returns what the model must fix, if anything."""
        self._unfinished.clear()
        self._parts.clear()
        self._stand_ins.clear()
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
        await self._learn_old_failures({check: check.command for check in [*failed, *await self._doubted(now)]}, now)
        for check in failed:
            now = await self._get_past_old_failure(check, now)
        await self._weakening(now)
        return self._feedback(now)

    async def report(self) -> ChecksReported:
        now = await self.record.states.take()
        report = self._report(now, await self._weakening(now))
        if language() == "en":
            return report
        with speaking("en"):
            before = self.record.before if report.weakened else None
            found = await weakened(before, now, self.record.states, self._may_read) if before else ()
            return replace(report, english_line=self._report(now, found).line)

    def _report(self, now: FileState, found: tuple[str, ...]) -> ChecksReported:
        rows = [self._whole_row(check, now) for check in self.checks]
        rows += [_not_run(check, local(why)) for check, why in self._unallowed]
        why = tr("the turn took it away")
        rows += [_not_run(check, why, blocks=not (self.why_not_run or self.removal_agreed)) for check in self._gone]
        return ChecksReported(rows=tuple(rows), weakened=found)

    async def taken_away(self) -> list[Check]:
        """The checks that the turn has removed, or left with far fewer tests."""
        now = await self.record.states.take()
        return [] if self.why_not_run else [*self._gone, *(each for each in self.checks if self._lost(each, now))]

    @property
    def _gone(self) -> list[Check]:
        """The checks that the turn began with, which are no longer found and have no other in their place."""
        before = self._began_with or ()
        old, kept = {check.command for check in before}, {check.command for check in self.checks}
        replaced = {check.kind for check in self.checks if check.command not in old}
        return [check for check in before if check.command not in kept and check.kind not in replaced]

    def _may_read(self, path: str | Path) -> bool:
        return self._context.policy.may_read(str(self._context.workspace.root / path))

    async def _weakening(self, now: FileState) -> tuple[str, ...]:
        if (before := self.record.before) and self._weakened[0] != now.digest:
            self._weakened = now.digest, await weakened(before, now, self.record.states, self._may_read)
        return self._weakened[1]

    async def _doubted(self, now: FileState) -> list[Check]:
        """The checks whose pass may have left tests out, which a run on the earlier files will show."""
        record = self.record
        results = {check: record.at(check.command, now) for check in self.checks if check.kind == "test"}
        runs = {check: result.ran for check, result in results.items() if result and result.ran.tests is not None}
        if not (runs and record.before):
            return []
        self._may_exit = await adds_an_exit(record.before, now, record.states)
        rewritten = {check.command for check in self._began_with or () if check not in self.checks}
        return [
            check
            for check, ran in runs.items()
            if self._may_exit
            or ran.unsure
            or check.command in rewritten
            or has_lost_tests(ran, record.most_tests(check.command), may_exit=False)
        ]

    async def _get_past_old_failure(self, check: Check, now: FileState) -> FileState:
        """An old failure that stops a check hides what follows it, so run the check in a way that goes on."""
        old, result = self._old(check), self.record.at(check.command, now)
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
            self._stand_ins[check.command] = stand_ins
            await self._learn_old_failures({each: each.command for each in stand_ins if self._failed(each, now)}, now)
        return now

    def _is_due(self, check: Check, now: FileState) -> bool:
        result = self.record.at(check.command, now)
        return not (result and (result.ran.passed or result.output))

    def _failed(self, check: Check, now: FileState) -> bool:
        result, stopped = self.record.at(check.command, now), self._unfinished.get(check.command)
        return stopped.started if stopped else bool(result and result.output)

    async def _run(self, check: Check, start: FileState, told: RunContext | None) -> FileState:
        """Run a check, and return the files as it leaves them."""
        if self.record.before and self._context.workspace is self._runner.workspace():
            self._runner.feature(Undo).expect_check(start.changed_since(self.record.before))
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
        self._context.emit(Notice(text=tr("Running it on a copy of the files as they were, to tell what is new.")))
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
        if ran.empty and not self._old(check):
            return check.command in self._required
        return new_failures(ran, self._old(check))

    def _lost(self, check: Check, now: FileState) -> tuple[int, int] | None:
        """How many tests ran, and how many before, if the turn has lost some. Deleted ones are reported apart."""
        before = self.record.before
        result, old = self.record.at(check.command, now), before and self.record.at(check.command, before)
        if check.kind != "test" or not (result and old) or self._weakened[1]:
            return None
        lost = has_lost_tests(result.ran, old.ran.tests, self._may_exit)
        return (result.ran.tests or 0, old.ran.tests or 0) if lost else None

    def _whole_row(self, check: Check, now: FileState) -> CheckRow:
        """A check's row, with what its affected tests have shown. They can fail it, but never pass it."""
        row, part = self._row(check, now), self._parts.get(check.command)
        if (lost := self._lost(check, now)) and not (row.blocks or self.removal_agreed):
            note = tr("only {now:,} of {before:,} tests ran", now=lost[0], before=lost[1])
            return replace(row, status="failed", note=note, blocks=True)
        if row.inconclusive and not self._context.asker.attended and self._hides_source(check, now):
            # With nobody to read the line, the exit code must not vouch for code that no test has run.
            return replace(row, blocks=True)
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

    def _runs(self, check: Check, now: FileState) -> list[tuple[Check, CheckRan]]:
        """The runs that tell which of a check's failures are new: its stand-ins', or else its own."""
        for checks in (self._stand_ins.get(check.command, []), [check]):
            found = [(each, result.ran) for each in checks if (result := self.record.at(each.command, now))]
            if found and len(found) == len(checks):
                return found
        return []

    def _hides_source(self, check: Check, now: FileState) -> bool:
        changed = list(filter(SOURCE.search, now.changed_since(self.record.before or now)))
        return any(misses(ran, changed) for _, ran in self._runs(check, now))

    def _failed_again(self, check: Check, now: FileState) -> CheckRow:
        """The row of a check that failed before the turn too."""
        runs, changed = self._runs(check, now), now.changed_since(self.record.before or now)
        new = sum(min(self._new(each, ran), ran.counted or len(ran.failures)) for each, ran in runs)
        unsure = any(misses(ran, changed) or (ran.unsure and not ran.passed and it.kind == "test") for it, ran in runs)
        if new:
            news = tr("{n:,} new", n=new)
        else:
            news = tr("as before this turn, but that may hide new failures") if unsure else tr("as before this turn")
        note = "; ".join(filter(None, [*(local(Message.both(ran.counts, ran.local_counts)) for _, ran in runs), news]))
        if all(ran.empty for _, ran in runs):
            return _not_run(check, note, bool(new))
        row = CheckRow(command=check.command, name=check.name, status="failed", note=note)
        return replace(row, blocks=True) if new else replace(row, inconclusive=unsure)

    def _row(self, check: Check, now: FileState) -> CheckRow:
        status: CheckStatus = "not_run"
        note, blocks = local(self.why_not_run), check.command in self._required
        if stopped := self._unfinished.get(check.command):
            status, note, blocks = (
                "failed" if stopped.started else status,
                local(stopped.unfinished),
                blocks or stopped.started,
            )
        elif result := self.record.at(check.command, now):
            ran, old = result.ran, self._old(check)
            if not ran.passed and old and not old.passed:
                return self._failed_again(check, now)
            status, note, blocks = (
                ran.status,
                local(Message.both(ran.counts, ran.local_counts)),
                bool(self._new(check, ran)),
            )
        elif check.command in self.record.too_slow:
            note = tr("it takes over {time}", time=local_duration(self.record.too_slow[check.command]))
        elif self.record.has_run(check.command):
            status = "stale"
        return CheckRow(command=check.command, name=check.name, status=status, note=note, blocks=blocks)

    def _feedback(self, now: FileState) -> str:
        parts: list[str] = []
        ran = [self._failed_part(check, now) or check for check in self.checks]
        ran = [each for check in ran for each in self._stand_ins.get(check.command, [check])]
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
        parts += [_FIX] if parts else []
        parts += self._news_of_removal([check for check in self.checks if check not in blocking], now)
        return quoted("\n\n".join(["Jace ran the project's checks.", *parts])) if parts else ""

    def _news_of_removal(self, checks: Sequence[Check], now: FileState) -> list[str]:
        """The model hears of each once, since the user may have asked for it."""
        news = {check.command: "was a check of this project, and your changes took it away" for check in self._gone}
        for check in checks:
            if lost := self._lost(check, now):
                news[check.command] = f"ran {lost[1]:,} tests before your changes, and now runs only {lost[0]:,}"
        untold = [f"`{command}` {what}." for command, what in news.items() if command not in self._told_of]
        self._told_of.update(news)
        return [" ".join([*untold, _UNLESS_ASKED])] if untold else []


def _not_run(check: Check, why: str, blocks: bool = False) -> CheckRow:
    return CheckRow(command=check.command, name=check.name, status="not_run", note=why, blocks=blocks)
