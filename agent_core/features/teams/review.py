"""A team's task: a worker does it, and a reviewer judges the real changes. Only a readable yes is an approval."""

from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct

from jace.agent_core.engine.children import ReadOnly, SubmitVerdict, read_only_tools
from jace.agent_core.engine.run import Ending, Run
from jace.agent_core.engine.runner import Assignment
from jace.agent_core.events import ToolFinished
from jace.agent_core.events.display import Display
from jace.agent_core.features.plans.job import Job
from jace.agent_core.features.plans.wording import section, task_text
from jace.agent_core.features.teams.roles import prompt_of, team_limits
from jace.agent_core.features.teams.settings import TeamSettings
from jace.agent_core.features.undo.feature import Undo
from jace.agent_core.features.worktrees.feature import Merges
from jace.agent_core.features.worktrees.merging import worktree_name
from jace.agent_core.features.worktrees.worktrees import Worktrees
from jace.agent_core.llm.tokens import shorten
from jace.agent_core.text.language import Message, marked, speaking
from jace.agent_core.tools.arguments import Arguments
from jace.agent_core.tools.base import RunContext, ToolResult
from jace.agent_core.tools.registry import Registry

_REJECTED = marked(
    "The reviewer rejected your last attempt.\n\n# Your last attempt\n{result}\n\n# The feedback\n{feedback}\n\n"
    "Your changes are still in place. Fix them, then give your whole result again."
)
_CUT = "\n[The middle of this long diff is left out. Read the files for it.]\n"
_DIFF_TOKENS = 24_000


async def carry_out(job: Job) -> Ending:
    """Have a worker do the task and a reviewer judge it, in a worktree if one is wanted."""
    task, merger = job.task, job.runner.feature(Merges).merger
    by_default = task.type in ("write", "command") and job.runner.config.table(TeamSettings).worktrees
    if await merger.wanted(task.worktree, by_default):
        return await merger.carry_out(job, partial(_reviewed, job))
    return await _reviewed(job)


async def _reviewed(job: Job, feedback: str | Message = "", root: Path | None = None) -> Ending:
    reviewer, rejections = Reviewer(job), 0
    if feedback:
        job.mark("running", Message("Its check failed after the merge."))
    try:
        while (ending := await job.work(feedback, root)).status == "success":
            job.mark("reviewing")
            verdict = await reviewer.judge(ending.answer, await _diff(job, root), root)
            if isinstance(verdict, Ending):
                return verdict
            if verdict.approved:
                break
            said, rejections = verdict.feedback or Message("It gave no reason."), rejections + 1
            if rejections > job.runner.config.table(TeamSettings).rejections:
                why = Message.plural(
                    "The reviewer rejected it {n} time: {said}",
                    "The reviewer rejected it {n} times: {said}",
                    rejections,
                    said=said,
                )
                return Ending("failed", ending.answer, why)
            job.mark("running", Message("Rejected: {said}", said=said))
            feedback = Message(_REJECTED, result=ending.answer, feedback=said)
    finally:
        job.runner.release(reviewer.agent_id)
    return ending


async def _diff(job: Job, root: Path | None) -> str:
    if root is None:
        return await changes_of(job)
    worktrees = await Worktrees.open(job.runner.config)
    return await worktrees.patch(await worktrees.get(worktree_name(job)))


class Verdict(Arguments, frozen=True):
    approved: bool
    feedback: str | None = None


class SubmitReview(SubmitVerdict[Verdict]):
    name = "submit_review"
    description = "Give your verdict, which ends the review. With a rejection, say in `feedback` what to change."
    arguments = Verdict
    reminder = "You have given no verdict. Call submit_review now, with `approved` true or false."

    async def preview(self, arguments: Verdict, context: RunContext) -> Display:
        subject = Message("approved") if arguments.approved else Message("rejected")
        return Display(verb=marked("Review"), kind="markdown", body=arguments.feedback or "").worded(subject=subject)

    async def run(self, arguments: Verdict, context: RunContext) -> ToolResult:
        # Of two verdicts in one reply, a rejection stands.
        return await super().run(arguments if self.verdict is None or self.verdict.approved else self.verdict, context)

    async def at_stop(self, run: Run) -> bool:
        try:
            self.verdict = msgspec.json.decode(run.answer.strip().strip("`").removeprefix("json"), type=Verdict)
        except ValueError:
            return await super().at_stop(run)
        return False


class Reviewer(Struct, frozen=True):
    """Reviews the attempts at one task, and so remembers what it asked for."""

    job: Job

    @property
    def agent_id(self) -> str:
        return f"{self.job.agent_id}-reviewer"

    async def judge(self, result: str, diff: str, root: Path | None) -> Verdict | Ending:
        """Get the reviewer's verdict, or an `Ending` that says why there is none."""
        job, runner, submit = self.job, self.job.runner, SubmitReview()
        endpoint = runner.model.for_role("reviewer").chosen
        room = min(_DIFF_TOKENS, endpoint.context_window // 4) if endpoint and endpoint.context_window else _DIFF_TOKENS
        task, changed = job.task, shorten(diff, room, _CUT) or Message("No file was changed.")
        parts = [
            section(Message("The goal of the whole plan"), job.board.goal),
            section(Message("The task under review"), task_text(task)),
            section(Message("What the worker says"), shorten(result, room // 4)),
            section(Message("What the worker changed, in all its attempts"), changed),
        ]
        if task.check and root:
            parts.append(
                Message("# The check `{check}` runs once you have approved, and the work is merged", check=task.check)
            )
        elif task.check:
            passed = Message("The check `{check}` passed, with this output", check=task.check)
            parts.append(section(passed, job.check_output))
        tools = Registry([*read_only_tools(runner.tools), submit])
        limits, hooks = team_limits(runner.config), [ReadOnly(), submit]
        assignment = Assignment(
            self.agent_id, prompt_of("reviewer"), tools, "reviewer", limits, hooks, root, reads_only=True
        )
        ending = await job.agents.run(assignment, Message.joined("\n\n", parts), "reviewer", task.id)
        why = Message.joined(
            " ", [Message("The review could not be read, so the work is not approved."), ending.reason]
        )
        return submit.verdict or Ending("failed", result, why)


async def changes_of(job: Job) -> str:
    """The diff of this task's workers alone, also where others have changed the same files."""
    runner, agents = job.runner, job.board.nodes[job.task.id].agents
    context, notes = runner.context(), []
    if context.config.settings.makes_edits_undoable():
        undo = runner.feature(Undo)
        records = (await undo.settled(context)).by_agents(agents)
        with speaking("en"):
            found = await undo.review(context, records) if records else None
        displays = list(found.displays) if found else []
        notes += [f"Not shown: {note}" for note in (found.unsaved if found else ())]
        notes += [f"Perhaps not the worker's: {file.path}" for one in records if one.unclear for file in one.files]
    else:
        calls = (event for event in context.stored() if isinstance(event, ToolFinished) and event.agent_id in agents)
        displays = [call.display.in_english() for call in calls if call.status == "ok" and call.effect == "write"]
        notes.append("Snapshots are off, so what commands changed is not shown.")
    return "\n".join([*(f"{each.verb} {each.subject} ({each.note})\n{each.body}" for each in displays), *notes])
