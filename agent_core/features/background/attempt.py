"""One attempt at a task that a worker has claimed: its worktree, its agent's one turn, and its end."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from itertools import count
from pathlib import Path

from filelock import AsyncFileLock

from jace.agent_core import events as ev
from jace.agent_core.agent import Agent
from jace.agent_core.engine.children import SubmitResult
from jace.agent_core.engine.feature import Feature, Mode
from jace.agent_core.engine.run import Ending, Hook
from jace.agent_core.engine.runner import Assignment
from jace.agent_core.errors import JaceError, ToolError
from jace.agent_core.events.plain_text import summary_line
from jace.agent_core.events.questions import Approval
from jace.agent_core.features.background.queue import Queue
from jace.agent_core.features.background.task import CUT_OFF, UNCHANGED, QueuedTask, State
from jace.agent_core.features.background.task_config import allowances, config_for
from jace.agent_core.features.ledger.feature import Ledger
from jace.agent_core.features.memory.feature import Memory
from jace.agent_core.features.worktrees.feature import Merges
from jace.agent_core.features.worktrees.worktrees import Worktree, Worktrees
from jace.agent_core.settings.config import Config
from jace.agent_core.storage.log import LOG_FILE
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message, speaking
from jace.agent_core.tools.registry import Registry

log = logging.getLogger(__name__)

UNATTENDED = (
    "You work on a background task. Nobody can answer questions or approve calls, so decide for yourself, and end "
    "by calling submit_result with what you did and what is left."
)
IN_WORKTREE = " You are in a git worktree of your own, whose files you may edit. Jace commits them when you end."
GO_ON = "This task was stopped, and the user has resumed it. Check what is done already, then finish it."
GONE = " Its earlier worktree is gone, so the files are the user's current ones."
_MODE = "background"
_EDITS = "edit_file(**)"
_KEPT_TOOLS = {"todo", "sub_agent"}
"""Of the tools that only a main agent has, those that it keeps. The others work in the user's own files."""
_CHECK_SECONDS = 0.2


class Attempt(Feature):
    """Runs a claimed task. It is also a feature of its agent, which adds the mode for unattended work."""

    _agent: Agent

    def __init__(self, queue: Queue, task: QueuedTask, worker: Config, leaving: Callable[[], bool]) -> None:
        self._queue = queue
        self._task = task
        self._worker = worker
        self._leaving = leaving
        self._root: Path | None = None
        self._stopped: State | None = None
        self._denied: list[str] = []
        self._remarks: list[Message] = []

    def modes(self) -> Mapping[str, Mode]:
        return {_MODE: self._work}

    async def _work(self, _: ev.UserMessage, steering: Hook) -> Ending:
        runner, submit = self._agent.runner, SubmitResult()
        prompt = UNATTENDED + (IN_WORKTREE if self._root else "")
        runner.main = Assignment(prompt=prompt, tools=Registry([*runner.tools, submit]), hooks=[submit])
        return await runner.run_main(steering)

    def apply(self, event: ev.Event) -> None:
        if isinstance(event, ev.TurnStarted):
            self._denied.clear()
        elif isinstance(event, ev.QuestionAsked) and isinstance(asked := event.question, Approval):
            self._denied += asked.rules or [f"{asked.tool} {asked.display.subject}"]

    async def run(self) -> None:
        summary = ev.Summary(status="failed")
        try:
            summary = await self._in_place_or_worktree(await asyncio.to_thread(config_for, self._task, self._worker))
        except (JaceError, OSError) as error:
            self._remarks.append(Message.of(error))
        except Exception as error:
            log.exception("Background task %s failed", self._task.id)
            fault = f"{type(error).__name__}: {error}"
            self._remarks.append(Message("Jace hit a fault ({fault}). The debug log has the details.", fault=fault))
        state: State = "done" if summary.status == "success" else self._stopped or "failed"
        why = Message.both(summary.english_reason or summary.reason, summary.reason)
        reason = Message(CUT_OFF) if state == "interrupted" else why if state == "failed" else ""
        reason = "" if str(reason) == summary.answer else reason
        denied = one_line(", ".join(dict.fromkeys(self._denied)), 400)
        refused = denied and Message("It was denied what no saved rule allows (see /rules): {denied}", denied=denied)
        remarks = Message.joined("\n", [reason, refused, *self._remarks])
        await asyncio.to_thread(self._queue.end, self._task, state, summary.answer, remarks)

    async def _in_place_or_worktree(self, config: Config) -> ev.Summary:
        try:
            worktrees = await Worktrees.open(config)
        except ToolError:
            if self._task.worktree:
                raise
            return await self._turn(config, GO_ON)
        async with self._worktrees_lock():
            trees = await worktrees.all()
            earlier = trees.get(self._task.worktree)
            names = (f"task-{self._task.id}-{n}" if n > 1 else f"task-{self._task.id}" for n in count(1))
            tree = earlier or await worktrees.new(next(name for name in names if name not in trees))
        await self._note(worktree=tree.name, branch=tree.branch)
        worktrees.checkout(tree)  # Raises if the user has deleted its folder.
        self._root = worktrees.root(tree.name)
        try:
            return await self._turn(config, GO_ON if earlier else GO_ON + GONE, (worktrees, tree))
        finally:
            await self._keep(worktrees, tree)

    async def _turn(self, config: Config, go_on: str, worktree: tuple[Worktrees, Worktree] | None = None) -> ev.Summary:
        session = self._task.session
        resume = session if session and (self._queue.sessions / session / LOG_FILE).exists() else None
        agent = self._agent = await asyncio.to_thread(Agent, config, resume=resume, features=[self])
        try:
            await self._note(session=agent.session_id)
            agent.runner.root = self._root
            agent.feature(Ledger).cap.others = allowances(self._task, self._worker)
            agent.feature(Memory).in_background = True
            await agent.start()
            for name in {tool.name for tool in agent.tools if tool.main_only} - _KEPT_TOOLS:
                agent.tools.remove(name)
            if worktree:
                agent.policy.add_rules("allow", [_EDITS], "session")
                await agent.feature(Merges).merger.equip(*worktree)
            turn = asyncio.create_task(agent.send(go_on if resume else self._task.prompt, _MODE))
            while not (await asyncio.wait([turn], timeout=_CHECK_SECONDS))[0]:
                self._stopped = self._stopped or await self._stop_wanted()
                if self._stopped:
                    agent.cancel()
            summary = turn.result()
            with speaking("en"):
                figures = summary_line(summary)
            both = Message.both(figures, summary_line(summary)).changed(lambda line: line.partition(" · ")[2])
            self._remarks += [Message.both(summary.english_checked or summary.checked, summary.checked), both]
            return summary
        finally:
            await agent.close()

    async def _stop_wanted(self) -> State | None:
        if (await asyncio.to_thread(self._queue.get, self._task.id)).cancelling:
            return "cancelled"
        return "interrupted" if self._leaving() else None

    async def _keep(self, worktrees: Worktrees, tree: Worktree) -> None:
        """Commit the work to its branch. Only a worktree that holds nothing is removed."""
        try:
            if await worktrees.changed(tree) or await worktrees.uncommittable(tree):
                await worktrees.commit(
                    tree, one_line(worktrees.main.secrets.mask(self._task.prompt), 72) or self._task.id
                )
                return
            async with self._worktrees_lock():
                kept = await worktrees.remove(tree)
            await self._note(worktree="", branch="")
            commits = kept and Message("Its commits are on the branch {branch}.", branch=tree.branch)
            self._remarks.append(Message.joined(" ", [Message(UNCHANGED), commits]))
        except JaceError as error:
            folder = worktrees.root(tree.name)
            self._remarks.append(
                Message("Its work is in {folder}, but not committed. {error}", folder=folder, error=error)
            )

    def _worktrees_lock(self) -> AsyncFileLock:
        """A lock for all workers, since git can fail on a worktree that another process is just making or removing."""
        return AsyncFileLock(self._queue.path.parent / "locks" / "worktrees")

    async def _note(self, **values: str) -> None:
        await asyncio.to_thread(self._queue.note, self._task, **values)
