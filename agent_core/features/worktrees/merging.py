"""Merges work back from a worktree. A conflict goes to a worker, then to the user, and no work is discarded."""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from msgspec import Struct, structs
from msgspec.structs import replace

from jace.agent_core.engine.children import child_tools, limits_for
from jace.agent_core.engine.run import Ending
from jace.agent_core.engine.runner import Assignment, Runner
from jace.agent_core.errors import JaceError, ToolError
from jace.agent_core.events import MAIN, Notice, UserMessage
from jace.agent_core.events.board import AgentStarted
from jace.agent_core.events.questions import Choice, Option
from jace.agent_core.features.checks.task_check import CheckFailed, run_check
from jace.agent_core.features.plans.job import Job
from jace.agent_core.features.plans.settings import PlanSettings
from jace.agent_core.features.worktrees.conflicts import catch_up, take_side
from jace.agent_core.features.worktrees.merge_tool import MergeWorktreeTool, TakeBackTool
from jace.agent_core.features.worktrees.pending import PendingMerge, uncancelled
from jace.agent_core.features.worktrees.worktrees import Worktree, Worktrees
from jace.agent_core.policy.action import Action
from jace.agent_core.policy.asking import Asker
from jace.agent_core.policy.rules import READ
from jace.agent_core.secrets.files import is_secret_path
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message, local, marked, tr
from jace.agent_core.tools.executor import Executor
from jace.agent_core.tools.registry import Registry

Worker = Callable[[str | Message, Path], Awaitable[Ending]]
"""Has a worker follow these instructions in this folder."""

RESOLVE = marked(
    "The project changed while this worktree was worked in, and merging the two gave conflicts in: {paths}\n"
    "Read each file and edit it so that it keeps the intent of both sides and has no conflict markers. Above ======= "
    "is the worktree's side, below it the project's. If you cannot tell what is right, leave the file and say why. "
    "Do not commit."
)
_TAKEN_BACK = marked(
    "Your work was merged into the project, checked there, and taken back. It is still in your worktree."
)
_TRIES = 3
_RESOLVER = "You resolve merge conflicts in a git worktree. Nobody can answer you. End by saying what you did."
_RESOLVER_OPENING = marked("The user has asked to merge this worktree into the project.")
_RESOLVER_STEPS = 50


class Check(Struct, frozen=True):
    """A command that a merge must pass. It runs on the user's files, where an editable install or PYTHONPATH leads."""

    command: str
    run: Callable[[], Awaitable[object]]
    """Runs the command. Raises `CheckFailed`."""


class Merged(Struct, frozen=True):
    """The result of a merge."""

    paths: tuple[str, ...]
    """The user's files that were written."""
    chose: bool
    """Whether the user chose a side in a conflict."""


class Merger:
    """Runs work in worktrees and merges it. Git works on one at a time; the others go on while one has a conflict."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._lock = asyncio.Lock()
        self.in_use: set[str] = set()

    async def wanted(self, asked: bool, by_default: bool = False) -> bool:
        """Whether to use a worktree. Without git, one that was `asked` for is an error, and a default is skipped."""
        read_only = self._runner.policy.mode == "read-only"  # Making one writes a branch into the user's repository.
        if read_only or not (asked or by_default):
            return False
        try:
            await Worktrees.open(self._runner.config)
        except ToolError as error:
            if asked:
                raise
            self._runner.bus.publish(
                Notice(level="warning", text=tr("{error} The work is done in your own files.", error=error))
            )
            return False
        return True

    async def equip(self, worktrees: Worktrees, tree: Worktree) -> None:
        """Let an agent's commands in a worktree run with the project's dependencies, on the worktree's own source."""
        policy = self._runner.policy

        def may_copy(file: Path) -> bool:
            # A rule may guard a file by its path in the project alone. A `.env` is guarded wherever it lies.
            outcome = policy.judge(Action(READ, "read", (str(file),))).outcome
            return outcome == "allow" or (outcome == "ask" and file.name.startswith(".env") and is_secret_path(file))

        self._runner.workspace(worktrees.root(tree.name)).variables = await worktrees.lend(tree, may_copy)
        await worktrees.checkout(tree).settle()

    async def carry_out(self, job: Job, work: Worker) -> Ending:
        """Do a plan's task in a worktree. Its own worker resolves any conflict."""

        def resolve(instructions: str | Message, root: Path) -> Awaitable[Ending]:
            job.mark("running", Message("Resolving a merge conflict."))
            return job.work(instructions, root)

        check = Check(job.task.check, job.check_merge)
        return await self.work_in(worktree_name(job), job.agent_id, work, resolve, check)

    async def work_in(
        self,
        name: str,
        agent_id: str,
        work: Worker,
        resolve: Worker,
        check: Check | None = None,
        finished: Callable[[], bool] = lambda: True,
    ) -> Ending:
        """Do work in a worktree, and merge it if it succeeds. One that an earlier attempt left is used again."""
        worktrees, command = await Worktrees.open(self._runner.config), check.command if check else ""
        async with self._lock:
            tree = (await worktrees.all()).get(name) or await worktrees.new(name, command)
            if tree.check != command:
                tree = await worktrees.save(structs.replace(tree, check=command))
        self.in_use.add(name)
        feedback, fixes, merged = Message(""), self._runner.config.table(PlanSettings).check_fixes, None
        try:
            await self.equip(worktrees, tree)
            while (
                not merged and (ending := await work(feedback, worktrees.root(name))).status == "success" and finished()
            ):
                try:
                    merged = await self.merge(worktrees, name, agent_id, resolve, check)
                except CheckFailed as failure:
                    if not (failure.ran and fixes):
                        return Ending(
                            "failed", ending.answer, Message.joined("\n", [failure, not_merged(worktrees, tree)])
                        )
                    feedback, fixes = Message.joined("\n", [Message(_TAKEN_BACK), failure.feedback]), fixes - 1
            if not merged and await worktrees.changed(tree := await worktrees.get(name)):
                if ending.status == "success":
                    return replace(ending, answer=f"{ending.answer}\n{_kept(worktrees, tree)}")
                return replace(ending, reason=Message.joined(" ", [ending.reason, _kept(worktrees, tree)]))
            await self._clean_up(worktrees, await worktrees.get(name), keep_branch=bool(merged and merged.chose))
        except asyncio.CancelledError:
            self._runner.bus.publish(Notice(text=_kept(worktrees, tree).local))
            raise
        except ToolError as error:
            return Ending("failed", reason=Message.of(error))
        finally:
            self.in_use.discard(name)
        return ending

    async def merge(
        self,
        worktrees: Worktrees,
        name: str,
        agent_id: str,
        resolve: Worker,
        check: Check | None,
        by_user: bool = False,
    ) -> Merged:
        """Merge a worktree. Raises `CheckFailed` if that was taken back, and `ToolError` if it was not merged."""
        tried: set[str] = set()
        chose = False
        while True:
            async with self._lock, PendingMerge(worktrees.config).lock():
                await self._recover(worktrees)
                tree, written = await self._write_and_check(worktrees, name, agent_id, check, by_user)
            if not tree.conflicts:
                return Merged(written, chose)
            if tree.base not in tried and len(tried) < _TRIES:
                tried.add(tree.base)
                paths = ", ".join(path.removeprefix(worktrees.prefix) for path in tree.conflicts)
                self._runner.bus.publish(
                    Notice(
                        text=tr("{name} conflicts in {paths}. A worker takes it on.", name=name, paths=one_line(paths))
                    )
                )
                ending = await resolve(Message(RESOLVE, paths=paths), worktrees.root(name))
                if ending.status == "success":
                    continue
            await self._ask(worktrees, tree, agent_id)
            chose = True

    async def recover(self) -> None:
        """Take back the merge of a Jace that was killed. One that a running Jace is checking is left alone."""
        if not (pending := PendingMerge(self._runner.config)).exists:
            return
        try:
            async with pending.lock(wait=False) as held:
                if held:
                    await self._recover(await Worktrees.open(self._runner.config))
        except (JaceError, OSError) as error:
            text = tr(
                "Your files may hold a part of a worktree's merge, which could not be taken back. {error}", error=error
            )
            self._runner.bus.publish(Notice(level="error", text=text))

    async def remove(self, worktrees: Worktrees, tree: Worktree, keep_branch: bool = False) -> bool:
        """Stop what runs in a worktree, and remove it. Returns whether its branch stays."""
        workspace = self._runner.workspace(worktrees.root(tree.name))
        await workspace.close()
        workspace.sandbox = None
        async with self._lock:
            return await worktrees.remove(tree, keep_branch)

    async def _recover(self, worktrees: Worktrees) -> None:
        if text := await uncancelled(PendingMerge(worktrees.config).recover(worktrees.main)):
            self._runner.bus.publish(Notice(level="warning", text=text))

    async def _write_and_check(
        self, worktrees: Worktrees, name: str, agent_id: str, check: Check | None, by_user: bool
    ) -> tuple[Worktree, tuple[str, ...]]:
        context, pending = self._runner.context(agent_id), PendingMerge(worktrees.config)
        if by_user:
            context.asker = Asker("yes", by="user")
        for _ in range(_TRIES):
            tree, private = await catch_up(worktrees, await worktrees.get(name))
            if tree.conflicts:
                return tree, ()
            merge_tool = await MergeWorktreeTool.of(worktrees, tree, private)
            try:
                if merge_tool.changes:
                    executor = Executor(Registry([merge_tool]), context, self._runner.features)
                    _, result = await executor.call("merge", merge_tool.name, {})
                    if merge_tool.overtaken:
                        continue
                    if not merge_tool.written:
                        why = Message.both(result.text, result.local_text)
                        raise ToolError(
                            "{name} was not merged. {why} {kept}", name=name, why=why, kept=_kept(worktrees, tree)
                        )
                if check:
                    await check.run()
                pending.forget()
            finally:
                if pending.exists:
                    await uncancelled(self._take_back(merge_tool, agent_id))
            await worktrees.set_originals(tree, merge_tool.private_changes)
            return await worktrees.save(structs.replace(tree, base=merge_tool.tip.commit)), tuple(merge_tool.changes)
        raise ToolError(
            "{name} was not merged, since its files keep changing. {kept}", name=name, kept=_kept(worktrees, tree)
        )

    async def _take_back(self, merge_tool: MergeWorktreeTool, agent_id: str) -> None:
        """Take an unchecked merge back, as a call that undo records and that no hook or rule can refuse."""
        runner, tool, pending = self._runner, TakeBackTool(merge_tool), PendingMerge(merge_tool.worktrees.config)
        context = replace(runner.context(agent_id), asker=Asker("yes", by="user"))
        recorders = [feature for feature in runner.features if feature.records_calls]
        await Executor(Registry([tool]), context, recorders).call("merge", tool.name, {})
        if note := await pending.take_back(merge_tool.worktrees.main) if pending.exists else tool.note:
            runner.bus.publish(Notice(level="warning", text=local(note)))

    async def _ask(self, worktrees: Worktrees, tree: Worktree, agent_id: str) -> None:
        paths = one_line(", ".join(tree.conflicts), 300)
        options = (
            Option(value="later", label=tr("Leave it in the worktree"), note=tr("your files stay as they are")),
            Option(value="user", label=tr("Keep my lines"), note=tr("where the two conflict")),
            Option(value="worktree", label=tr("Take the worktree's lines"), note=tr("where the two conflict")),
        )
        question = Choice(
            topic="conflict",
            title=tr("{name} conflicts with your files in {paths}", name=tree.name, paths=paths),
            options=options,
        )
        answer = await self._runner.asker.ask(question, self._runner.context(agent_id).emit)
        if answer.choice != "yes" or answer.text not in ("user", "worktree"):
            raise ToolError(
                "A merge conflict in {paths} is left for you to settle. {kept}",
                paths=paths,
                kept=_kept(worktrees, tree),
            )
        await take_side(worktrees, await worktrees.get(tree.name), "user" if answer.text == "user" else "worktree")

    async def _clean_up(self, worktrees: Worktrees, tree: Worktree, keep_branch: bool) -> None:
        try:
            if unsaved := await worktrees.uncommittable(tree):
                text = tr(
                    "{folder} stays, since git cannot merge {paths}.",
                    folder=worktrees.root(tree.name),
                    paths=one_line(", ".join(unsaved)),
                )
            elif await self.remove(worktrees, tree, keep_branch):
                text = tr("The branch {branch} stays, since it holds work that was not merged.", branch=tree.branch)
            else:
                return
        except JaceError as error:
            text = tr("The worktree {name} could not be removed. {error}", name=tree.name, error=error)
        self._runner.bus.publish(Notice(text=text))


def _kept(worktrees: Worktrees, tree: Worktree) -> Message:
    return Message(
        "The work is kept in {folder} (branch {branch}). /worktree merge {name} brings it in.",
        folder=worktrees.root(tree.name),
        branch=tree.branch,
        name=tree.name,
    )


def not_merged(worktrees: Worktrees, tree: Worktree) -> Message:
    """What to say after a check that did not pass."""
    return Message(
        "So the merge was taken back. {kept} With --no-check, it skips the check.", kept=_kept(worktrees, tree)
    )


def worktree_name(job: Job) -> str:
    """The name of a task's worktree: the same for each attempt, and unique over all sessions."""
    mark = hashlib.sha256(f"{job.runner.log.id} {job.board.id} {job.task.id!r}".encode()).hexdigest()[:5]
    return re.sub(r"[^\w-]+", "-", f"task-{job.task.id[:30]}-{mark}")


@asynccontextmanager
async def resolver(runner: Runner, merger: Merger, worktrees: Worktrees, name: str) -> AsyncIterator[Worker]:
    """A new agent for the conflicts of a worktree whose own worker is gone."""
    worker = f"merge{runner.log.last_seq}"

    async def resolve(instructions: str | Message, root: Path) -> Ending:
        await merger.equip(worktrees, await worktrees.get(name))
        tools, limits = Registry(child_tools(runner.tools)), limits_for(runner.config, _RESOLVER_STEPS)
        started = AgentStarted(name=f"{tr('worker')} {name}", role="worker")
        assignment = Assignment(worker, _RESOLVER, tools, limits=limits, root=root)
        opening = UserMessage(text=_RESOLVER_OPENING, typed=Message(_RESOLVER_OPENING).translation)
        return await runner.run_child(assignment, started, opening, instructions)

    try:
        yield resolve
    finally:
        runner.release(worker)


async def merge_by_hand(runner: Runner, merger: Merger, name: str) -> Message:
    """Merge as the user asked, and return what to tell them. Raises `JaceError` if it is not merged."""
    worktrees = await Worktrees.open(runner.config)
    tree = await worktrees.get(name)
    if not await worktrees.changed(tree) and not tree.conflicts:
        return Message("{name} has nothing to merge.", name=name)
    seconds = runner.config.table(PlanSettings).check_timeout
    check = Check(tree.check, partial(run_check, tree.check, runner, runner.context(), seconds)) if tree.check else None
    try:
        async with resolver(runner, merger, worktrees, name) as resolve:
            paths = (await merger.merge(worktrees, name, MAIN, resolve, check, by_user=True)).paths
    except CheckFailed as failure:
        raise ToolError(Message.joined("\n", [failure, not_merged(worktrees, tree)])) from None
    files = Message.plural("{n} file", "{n} files", len(paths))
    merged = (
        Message("{files} ({paths})", files=files, paths=one_line(", ".join(paths)))
        if paths
        else Message("none had to change")
    )
    return Message(
        "Merged {name} into your files: {merged}. /worktree remove {name} tidies up.", name=name, merged=merged
    )
