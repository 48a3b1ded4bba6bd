"""How a team carries out one task: a worker, then a reviewer, in a worktree where one is wanted."""

import hashlib
import re
from collections.abc import Awaitable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from jace.agent_core.engine.run import Ending
from jace.agent_core.features.plans.job import Job
from jace.agent_core.features.teams.review import Reviewer, changes_of
from jace.agent_core.features.teams.settings import TeamSettings
from jace.agent_core.features.worktrees.merging import Check, Merger, Worker
from jace.agent_core.features.worktrees.worktrees import Worktrees
from jace.agent_core.text import count

_REJECTED = (
    "The reviewer rejected your last attempt.\n\n# Your last attempt\n{result}\n\n# The feedback\n{feedback}\n\n"
    "Your changes are still in place. Mend them, then give your whole result again."
)


@dataclass(frozen=True)
class TeamMethod:
    merger: Merger

    async def carry_out(self, job: Job) -> Ending:
        task = job.task
        if (task.worktree or task.type in ("write", "command")) and await self.merger.wanted(task.worktree):
            return await self._merged(job, partial(self._reviewed, job))
        return await self._reviewed(job)

    async def in_worktree(self, job: Job) -> Ending:
        """For a plan's task, which has no reviewer."""
        return await (self._merged(job, job.work) if await self.merger.wanted(asked=True) else job.work())

    async def _merged(self, job: Job, work: Worker) -> Ending:
        def resolve(instructions: str, root: Path) -> Awaitable[Ending]:
            job.mark("running", "Resolving a merge conflict.")
            return job.work(instructions, root)

        check = Check(job.task.check, job.check_merge)
        return await self.merger.work_in(_worktree_name(job), job.agent_id, work, resolve, check)

    async def _reviewed(self, job: Job, feedback: str = "", root: Path | None = None) -> Ending:
        reviewer, rejections = Reviewer(job), 0
        if feedback:
            job.mark("running", "Its check failed after the merge.")
        try:
            while (ending := await job.work(feedback, root)).status == "success":
                job.mark("reviewing")
                verdict = await reviewer.judge(ending.answer, await _diff(job, root), root)
                if isinstance(verdict, Ending):
                    return verdict
                if verdict.approved:
                    break
                said, rejections = verdict.feedback or "It gave no reason.", rejections + 1
                if rejections > job.runner.config.table(TeamSettings).rejections:
                    return Ending(
                        "failed", ending.answer, f"The reviewer rejected it {count(rejections, 'time')}: {said}"
                    )
                job.mark("running", f"Rejected: {said}")
                feedback = _REJECTED.format(result=ending.answer, feedback=said)
        finally:
            job.runner.release(reviewer.agent_id)
        return ending


async def _diff(job: Job, root: Path | None) -> str:
    if root is None:
        return await changes_of(job)
    grove = await Worktrees.open(job.runner.config)
    return await grove.patch(await grove.get(_worktree_name(job)))


def _worktree_name(job: Job) -> str:
    """The same for each attempt at a task, and for no other task of any session."""
    mark = hashlib.sha256(f"{job.runner.log.id} {job.board.id} {job.task.id!r}".encode()).hexdigest()[:5]
    return re.sub(r"[^\w-]+", "-", f"task-{job.task.id[:30]}-{mark}")
