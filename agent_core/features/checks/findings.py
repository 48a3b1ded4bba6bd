"""What the runs of a turn's checks show: a row for each check, and what the model must fix."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from jace.agent_core.context.reminders import quoted
from jace.agent_core.events import CheckStatus
from jace.agent_core.events.checks import CheckRan, CheckRow, ChecksReported
from jace.agent_core.features.checks.comparison import has_lost_tests, misses, new_failures
from jace.agent_core.features.checks.file_state import FileState
from jace.agent_core.features.checks.record import SOURCE, Record
from jace.agent_core.features.checks.running import Output
from jace.agent_core.features.checks.settings import CheckSettings
from jace.agent_core.text import local_duration
from jace.agent_core.text.language import Message, local, tr
from jace.agent_core.tools.base import RunContext
from jace.agent_core.workspace.check_commands import Check

_FEEDBACK_CHARACTERS = 12_000
_FIX = "Fix the cause. Do not delete, skip or loosen a test or a check. Jace runs them again when you stop."
_UNLESS_ASKED = "Unless the user asked for that, find the cause and put it right. If they did, change nothing."


class Findings:
    def __init__(
        self, checks: Sequence[Check], began_with: Sequence[Check] | None, record: Record, context: RunContext
    ) -> None:
        self.checks = checks
        self.why_not_run: str | Message = ""
        self.removal_agreed = False
        """Whether the user wanted the checks and tests that the turn took away to go."""
        self.began_with = began_with
        self.unallowed: list[tuple[Check, str | Message]] = []
        """The checks that the turn brought in, which nobody has allowed, each with what would."""
        self._told_of: set[str] = set()
        """The checks of whose removal the model has heard."""
        self.may_exit = False
        self.weakened: tuple[str, ...] = ()
        self.record, self._context = record, context
        self.required = context.config.table(CheckSettings).required
        self.unfinished: dict[str, Output] = {}
        """By command, the runs of this round that gave no result."""
        self.parts: dict[str, Check] = {}
        """By a check's command, the affected tests that ran first."""
        self.stand_ins: dict[str, list[Check]] = {}
        """By a check's command, those that ran in its place to get past an old failure."""
        self.compared_late: set[str] = set()
        """The commands that ran on the earlier files only after the turn had changed the installed packages."""

    def report(self, now: FileState, found: tuple[str, ...]) -> ChecksReported:
        rows = [self._whole_row(check, now) for check in self.checks]
        rows += [_not_run(check, local(why)) for check, why in self.unallowed]
        why = tr("the turn took it away")
        rows += [_not_run(check, why, blocks=not (self.why_not_run or self.removal_agreed)) for check in self.gone]
        return ChecksReported(rows=tuple(rows), weakened=found)

    @property
    def gone(self) -> list[Check]:
        """The checks that the turn began with, which are no longer found and have no other in their place."""
        before = self.began_with or ()
        old, kept = {check.command for check in before}, {check.command for check in self.checks}
        replaced = {check.kind for check in self.checks if check.command not in old}
        return [check for check in before if check.command not in kept and check.kind not in replaced]

    def failed_part(self, check: Check, now: FileState) -> Check | None:
        """The check's affected tests, if one has newly failed. A demand on the whole, as for coverage, is no test."""
        if not (part := self.parts.get(check.command)) or not self.row(part, now).blocks:
            return None
        result = self.record.at(part.command, now)
        return part if result is None or result.ran.counted else None

    def old(self, check: Check) -> CheckRan | None:
        """The check's run on the files before the turn, where that excuses a failure."""
        before = self.record.before
        result = before and check.command not in self.required and self.record.at(check.command, before)
        return result.ran if result else None

    def _new(self, check: Check, ran: CheckRan) -> int:
        if ran.empty and not self.old(check):
            return check.command in self.required
        return new_failures(ran, self.old(check))

    def lost(self, check: Check, now: FileState) -> tuple[int, int] | None:
        """How many tests ran, and how many before, if the turn has lost some. Deleted ones are reported apart."""
        before = self.record.before
        result, old = self.record.at(check.command, now), before and self.record.at(check.command, before)
        if check.kind != "test" or not (result and old) or self.weakened:
            return None
        lost = has_lost_tests(result.ran, old.ran.tests, self.may_exit)
        return (result.ran.tests or 0, old.ran.tests or 0) if lost else None

    def _whole_row(self, check: Check, now: FileState) -> CheckRow:
        """A check's row, with what its affected tests have shown. They can fail it, but never pass it."""
        row, part = self.row(check, now), self.parts.get(check.command)
        if (lost := self.lost(check, now)) and not (row.blocks or self.removal_agreed):
            note = tr("only {now:,} of {before:,} tests ran", now=lost[0], before=lost[1])
            return replace(row, status="failed", note=note, blocks=True)
        if row.inconclusive and not self._context.asker.attended and self._hides_source(check, now):
            # With nobody to read the line, the exit code must not vouch for code that no test has run.
            return replace(row, blocks=True)
        if not part or self.record.at(check.command, now):
            return row
        first = self.row(part, now)
        if self.failed_part(check, now):
            return replace(
                row, status="failed", note=tr("affected tests: {note}; the rest not run", note=first.note), blocks=True
            )
        if first.status in ("passed", "failed"):
            note = tr(
                "affected tests: {note}", note=first.note or tr("passed" if first.status == "passed" else "failed")
            )
            return replace(row, note="; ".join(filter(None, [row.note, note])))
        return row

    def _runs(self, check: Check, now: FileState) -> list[tuple[Check, CheckRan]]:
        """The runs that tell which of a check's failures are new: its stand-ins', or else its own."""
        for checks in (self.stand_ins.get(check.command, []), [check]):
            found = [(each, result.ran) for each in checks if (result := self.record.at(each.command, now))]
            if found and len(found) == len(checks):
                return found
        return []

    def _hides_source(self, check: Check, now: FileState) -> bool:
        changed = list(filter(SOURCE.search, now.changed_since(self.record.before or now)))
        return self._may_hide(check, now, changed)

    def _may_hide(self, check: Check, now: FileState, changed: Sequence[str]) -> bool:
        """Whether an old failure may have kept the check from judging these files."""
        return check.command in self.compared_late or any(
            misses(ran, changed) or (changed and ran.unsure and not ran.passed and each.kind == "test")
            for each, ran in self._runs(check, now)
        )

    def _failed_again(self, check: Check, now: FileState) -> CheckRow:
        """The row of a check that failed before the turn too."""
        runs, changed = self._runs(check, now), now.changed_since(self.record.before or now)
        new = sum(min(self._new(each, ran), ran.counted or len(ran.failures)) for each, ran in runs)
        unsure = self._may_hide(check, now, changed)
        if new:
            news = tr("{n:,} new", n=new)
        else:
            news = tr("as before this turn, but that may hide new failures") if unsure else tr("as before this turn")
        note = "; ".join(filter(None, [*(local(Message.both(ran.counts, ran.local_counts)) for _, ran in runs), news]))
        if all(ran.empty for _, ran in runs):
            return _not_run(check, note, bool(new))
        row = CheckRow(command=check.command, name=check.name, status="failed", note=note)
        return replace(row, blocks=True) if new else replace(row, inconclusive=unsure)

    def row(self, check: Check, now: FileState) -> CheckRow:
        status: CheckStatus = "not_run"
        note, blocks = local(self.why_not_run), check.command in self.required
        if stopped := self.unfinished.get(check.command):
            status, note, blocks = (
                "failed" if stopped.started else status,
                local(stopped.unfinished),
                blocks or stopped.started,
            )
        elif result := self.record.at(check.command, now):
            ran, old = result.ran, self.old(check)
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

    def feedback(self, now: FileState) -> str:
        parts: list[str] = []
        ran = [self.failed_part(check, now) or check for check in self.checks]
        ran = [each for check in ran for each in self.stand_ins.get(check.command, [check])]
        blocking = [check for check in ran if (row := self.row(check, now)).blocks and row.status == "failed"]
        room = self._context.room(_FEEDBACK_CHARACTERS) // (len(blocking) or 1)
        for check in blocking:
            result, old = self.record.at(check.command, now), self.old(check)
            if stopped := self.unfinished.get(check.command):
                parts.append(f"`{check.command}` did not end: {stopped.unfinished}.\n{stopped.whole[-room // 4 :]}")
            elif result and result.output:
                must_pass = any(self.parts.get(command) == check for command in self.required)
                known = Counter(old.failures if old and not must_pass else ())
                apart = " Failures from before this turn are left out; leave them alone." if known else ""
                parts.append(f"`{check.command}` failed.{apart}\n{result.output.digest(room, known)}")
        parts += [_FIX] if parts else []
        parts += self._news_of_removal([check for check in self.checks if check not in blocking], now)
        return quoted("\n\n".join(["Jace ran the project's checks.", *parts])) if parts else ""

    def _news_of_removal(self, checks: Sequence[Check], now: FileState) -> list[str]:
        """The model hears of each once, since the user may have asked for it."""
        news = {check.command: "was a check of this project, and your changes took it away" for check in self.gone}
        for check in checks:
            if lost := self.lost(check, now):
                news[check.command] = f"ran {lost[1]:,} tests before your changes, and now runs only {lost[0]:,}"
        untold = [f"`{command}` {what}." for command, what in news.items() if command not in self._told_of]
        self._told_of.update(news)
        return [" ".join([*untold, _UNLESS_ASKED])] if untold else []


def _not_run(check: Check, why: str, blocks: bool = False) -> CheckRow:
    return CheckRow(command=check.command, name=check.name, status="not_run", note=why, blocks=blocks)
