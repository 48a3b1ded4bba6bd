"""A turn of attempts: they run side by side, the checks rank them, and one is merged into the user's files."""

import asyncio
import secrets
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import cycle, islice
from pathlib import Path

from jace.agent_core.engine.children import SubmitResult, child_tools
from jace.agent_core.engine.run import Ending, Model
from jace.agent_core.engine.runner import Assignment, Runner
from jace.agent_core.errors import JaceError, ToolError
from jace.agent_core.events import MAIN, Notice
from jace.agent_core.events.attempts import Attempt, AttemptEnded, AttemptKept, AttemptsStarted, Round
from jace.agent_core.events.board import AgentStarted
from jace.agent_core.events.checks import ChecksReported
from jace.agent_core.features.attempts.copies import Copies
from jace.agent_core.features.attempts.feature import Attempts, Lineup
from jace.agent_core.features.attempts.ranking import Ranking, Result
from jace.agent_core.features.attempts.tie_break import break_tie
from jace.agent_core.features.checks.consent import checks_of, refusal
from jace.agent_core.features.checks.feature import Checks
from jace.agent_core.features.plans.agents import PlanAgents, say
from jace.agent_core.features.worktrees.checkout import Capture
from jace.agent_core.features.worktrees.feature import Merges
from jace.agent_core.features.worktrees.merging import resolver
from jace.agent_core.features.worktrees.worktrees import Worktrees
from jace.agent_core.text import some_message
from jace.agent_core.text.language import Message, local, marked, tr
from jace.agent_core.tools.registry import Registry
from jace.agent_core.workspace.check_commands import Check

_SAVED = marked("Your files are as they were. The attempts are saved with this session, and /attempts compares them.")


async def best_of(agents: PlanAgents, task: str, lineup: Lineup) -> Ending:
    runner, emit = agents.runner, agents.runner.bus.publish
    worktrees = await open_worktrees(runner)
    named = {name: runner.model.named(name, runner.config) for name in lineup.models}
    models = list(islice(cycle([named[name] for name in lineup.models] or [runner.model]), lineup.count))
    names = tuple(model.endpoint.name for model in models)
    checks = await checks_of(runner.context())
    why_not = await refusal(checks, runner.context()) if checks else ""
    if why_not:
        emit(Notice(level="warning", text=tr("The checks will not rank the attempts: {why_not}.", why_not=why_not)))
    emit(AttemptsStarted(round=secrets.token_hex(3), task=task, models=names))
    emit(
        Notice(
            text=tr(
                "{count} attempts on {names}, each in a copy of your files.",
                count=lineup.count,
                names=", ".join(dict.fromkeys(names)),
            )
        )
    )
    round_ = runner.feature(Attempts).last()
    copies = Copies(runner, worktrees, round_.id)
    contest = _Contest(agents, copies, task, [] if why_not else checks)
    async with copies.held():
        try:
            ranking = Ranking(round_, await contest.run(round_, models))
            if ranking.tied:
                emit(await break_tie(agents, round_, ranking.tied))
                ranking = Ranking(round_, ranking.results)
            chosen = await _chosen(runner, ranking)
        except asyncio.CancelledError:
            emit(Notice(text=tr(_SAVED)))
            raise
        if chosen:
            return await _keep(runner, copies, ranking, chosen, by_user=runner.asker.attended)
    return _none_kept(runner, ranking)


async def keep_saved(runner: Runner, round_: Round, letter: str) -> Ending:
    """Keep an attempt of a round that is over."""
    copies = Copies(runner, await open_worktrees(runner), round_.id)
    ranking = await saved_ranking(copies, round_)
    chosen = with_changes(ranking, letter)
    copies.staying.update(await copies.worktrees.all())
    async with copies.held():
        await copies.restore(chosen.attempt.name)
        return await _keep(runner, copies, ranking, chosen, by_user=True)


async def open_worktrees(runner: Runner) -> Worktrees:
    if runner.policy.mode == "read-only":
        raise JaceError("Attempts change files, and Jace is in read-only mode. /react TASK runs a task once.")
    try:
        return await Worktrees.open(runner.config)
    except ToolError as error:
        raise JaceError("Each attempt works in a git worktree. {error}", error=error) from None


async def saved_ranking(copies: Copies, round_: Round) -> Ranking:
    return Ranking(round_, [Result.of(each, await copies.patch(each.name)) for each in round_.attempts.values()])


def with_changes(ranking: Ranking, letter: str) -> Result:
    if found := next((each for each in ranking.changed if each.letter == letter.upper()), None):
        return found
    letters = ", ".join(sorted(each.letter for each in ranking.changed)) or Message("none")
    raise JaceError(
        "There is no attempt {letter!r} with changes. Those that have some: {letters}.",
        letter=letter[:20],
        letters=letters,
    )


class _Contest:
    """Runs the attempts of one round, each with the same task, files and checks."""

    def __init__(self, agents: PlanAgents, copies: Copies, task: str, checks: Sequence[Check]) -> None:
        self._agents, self._runner, self._copies = agents, agents.runner, copies
        self._task, self._checks = task, checks
        self._checking = asyncio.Lock()
        """Held by the attempt whose checks run. Two suites at once could fail each other over a port or a database."""
        self._waited: dict[str, float] = defaultdict(float)
        """By attempt, the seconds that it has waited for the checks of others, which are not its own time."""

    async def run(self, round_: Round, models: Sequence[Model]) -> list[Result]:
        worktrees = self._copies.worktrees
        start = await worktrees.capture(await worktrees.main.find("HEAD"))
        async with asyncio.TaskGroup() as group:
            pairs = zip(round_.attempts.values(), models, strict=True)
            tasks = [group.create_task(self._run(attempt, model, start)) for attempt, model in pairs]
        return [task.result() for task in tasks]

    async def _run(self, attempt: Attempt, model: Model, start: Capture) -> Result:
        runner, root, submit = self._runner, self._copies.worktrees.root(attempt.name), SubmitResult()
        prompt = Path(__file__).with_name("attempt.md").read_text(encoding="utf-8")
        tools = Registry([*child_tools(runner.tools), submit])
        assignment = Assignment(attempt.name, prompt, tools, hooks=[self._agents, submit], root=root, model=model)
        began, report, failures, patch = time.monotonic(), ChecksReported(rows=()), 0, ""

        async def check(ending: Ending) -> Ending:
            nonlocal report, failures
            ending, report, failures = await self._check(assignment, ending)
            return ending

        try:
            await self._copies.make(attempt.name, start)
            began = time.monotonic()
            started = AgentStarted(name=tr("attempt {attempt}", attempt=attempt.letter), role="worker")
            ending = await runner.run_child(assignment, started, self._agents.openings.planner, self._task, check)
            await self._copies.save(attempt.name)
            patch = await self._copies.patch(attempt.name)
        except (JaceError, OSError) as error:
            ending = Ending("failed", reason=Message.of(error))
        finally:
            runner.release(attempt.name)
        runner.bus.publish(
            AttemptEnded(
                attempt=attempt.letter,
                status=ending.status,
                answer=ending.answer,
                reason=str(ending.reason),
                local_reason=Message.of(ending.reason).translation,
                checks=report.rows,
                failures=failures,
                weakened=report.weakened,
                seconds=round(time.monotonic() - began - self._waited[attempt.name], 3),
            )
        )
        runner.bus.publish(Notice(text=(result := Result.of(attempt, patch)).line))
        return result

    async def _check(self, assignment: Assignment, ending: Ending) -> tuple[Ending, ChecksReported, int]:
        """Check an attempt, which may fix new failures as a turn does. Also gives the number of failures left."""
        runner, worktrees, holds = self._runner, self._copies.worktrees, False
        if not await worktrees.changed(await worktrees.get(assignment.agent_id)):
            return ending, ChecksReported(rows=()), 0
        checks, context = runner.feature(Checks), runner.context(assignment.agent_id, assignment.root)

        async def take_turn() -> None:
            nonlocal holds
            began = time.monotonic()
            holds = await self._checking.acquire()
            self._waited[assignment.agent_id] += time.monotonic() - began

        async def fix() -> Ending:
            nonlocal holds
            holds = False
            self._checking.release()
            further = await runner.run(assignment)
            await take_turn()
            return further

        try:
            await take_turn()
            ending, report = await checks.finish(context, ending, fix, checks=self._checks)
        finally:
            if holds:
                self._checking.release()
        record = checks.watcher(context).record
        now = await record.states.take()
        runs = [result.ran for row in report.rows if (result := record.at(row.command, now))]
        return ending, report, sum(max(ran.counted, len(ran.failures)) for ran in runs if not ran.passed)


async def _chosen(runner: Runner, ranking: Ranking) -> Result | None:
    if not (runner.asker.attended and ranking.changed):
        return ranking.best
    answer = await runner.asker.ask(ranking.question(), runner.bus.publish)
    return next((each for each in ranking.changed if answer.choice == "yes" and each.letter == answer.text), None)


async def _keep(runner: Runner, copies: Copies, ranking: Ranking, chosen: Result, by_user: bool) -> Ending:
    """Merge an attempt as one call, and tell the main conversation. The turn's own checks follow."""
    attempt, worktrees, merger = chosen.attempt, copies.worktrees, runner.feature(Merges).merger
    try:
        async with resolver(runner, merger, worktrees, attempt.name) as resolve:
            merged = await merger.merge(worktrees, attempt.name, MAIN, resolve, None, by_user)
    except ToolError as error:
        copies.staying.add(attempt.name)
        say(
            runner,
            answer := _account(
                ranking, Message("Attempt {letter} was picked, but is not in your files.", letter=chosen.letter)
            ),
        )
        return Ending("failed", str(answer), Message.of(error))
    runner.bus.publish(AttemptKept(attempt=chosen.letter))
    copies.staying.discard(attempt.name)
    copies.passed_over.update(each.attempt.name for each in ranking.results if each is not chosen)
    paths = [path.removeprefix(worktrees.prefix) for path in merged.paths]
    changed = (
        Message(
            "It changed {files}: {paths}.",
            files=Message.plural("{n} file", "{n} files", len(paths)),
            paths=some_message(paths, 20),
        )
        if paths
        else Message("Your files had it already.")
    )
    say(
        runner,
        answer := _account(
            ranking, chosen.answer, Message("Kept attempt {letter}. {changed}", letter=chosen.letter, changed=changed)
        ),
    )
    return Ending("success", str(answer))


def _none_kept(runner: Runner, ranking: Ranking) -> Ending:
    ends = [each.attempt.ended for each in ranking.results if each.attempt.ended]
    reasons = ((each.attempt, Message.both(each.reason, each.local_reason)) for each in ends if each.reason)
    reason = next((Message.joined(": ", each) for each in reasons), "")
    if ranking.changed:
        say(runner, answer := _account(ranking, Message("No attempt was kept.")))
        if runner.asker.attended:
            return Ending("cancelled", str(answer), Message(_SAVED))
        why = Message.joined(" ", [Message("No attempt passed."), reason])
        return Ending("failed", str(answer), Message.joined("\n", [why, Message(_SAVED)]))
    said = next((each.answer.strip() for each in ends if each.status == "success"), None)
    say(runner, answer := _account(ranking, said or "", Message("No attempt changed a file.")))
    # A person may have asked a question. A script that asks for attempts wants a change.
    if said is not None and runner.asker.attended:
        return Ending("success", str(answer))
    return Ending("failed", str(answer), Message.joined(" ", [Message("No attempt changed a file."), reason]))


def _table_row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _account(ranking: Ranking, *opening: str | Message) -> Message:
    """The turn's answer, in Markdown."""
    headings, *rows = ranking.table
    rows = [headings, ("---",) * len(headings), *rows]
    lines = [Message.both(_table_row(map(str, row)), _table_row(map(local, row))) for row in rows]
    return Message.joined("\n\n", [*opening, Message.joined("\n", lines), *ranking.remarks])
