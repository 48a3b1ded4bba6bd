"""One evaluation: finds the tasks, runs the attempts, and stores each outcome at once, so that a later run goes on."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from jace.agent_core.errors import ToolError
from jace.agent_core.features.evaluation.attempts import Attempt, Result, most_steps
from jace.agent_core.features.evaluation.copies import Copies
from jace.agent_core.features.evaluation.history import Commit, History
from jace.agent_core.features.evaluation.progress import ProgressBar
from jace.agent_core.features.evaluation.tasks import Judge, Rejection, Task
from jace.agent_core.features.ledger.cap import Allowance
from jace.agent_core.llm.resolve import resolve
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.state_file import StateFile
from jace.agent_core.text import money
from jace.agent_core.text.language import marked, plural, tr

_TRIES_FOR_A_TASK, _LEAST_TRIES = 5, 30
_FAILING_IN_A_ROW = 10
"""So many commits that fail their own tests mean that the installed packages do not fit the history that far back."""
_OUTAGES_IN_A_ROW = 2


class _Stored(Struct):
    commits: dict[str, Task | Rejection] = {}
    attempts: dict[str, Result] = {}


class Evaluation:
    def __init__(self, config: Config, history: History, copies: Copies, commands: Sequence[str], folder: Path) -> None:
        self.tasks: list[Task] = []
        self.rejected: Counter[Rejection] = Counter()
        self.judge = Judge(history, copies, commands, folder / "copies", config.settings.commands.max_timeout)
        self._config, self._history, self._copies, self._commands = config, history, copies, commands
        self._folder = folder
        self._file = StateFile(folder / "results.json")
        self._stored = self._file.shaped(self._file.read(), _Stored)
        self._tried_now: set[str] = set()

    async def find_tasks(self, wanted: int) -> None:
        tries, failing = max(_LEAST_TRIES, _TRIES_FOR_A_TASK * wanted), 0
        with ProgressBar(tr("Finding tasks"), wanted) as bar:
            async for commit in self._history.commits():
                bar.show(len(self.tasks), tr("trying {commit}", commit=commit.id[:8]))
                if isinstance(found := await self._task_of(commit), Task):
                    self.tasks.append(found)
                    bar.finished(len(self.tasks), f"{commit.id[:8]} {commit.title}")
                else:
                    self.rejected[found] += 1
                tries -= found not in ("message", "large")
                failing = failing + 1 if found == "fails" else 0
                if len(self.tasks) == wanted or not tries or failing == _FAILING_IN_A_ROW:
                    break

    def attempts(self, models: Sequence[Config], may_run: bool) -> list[Attempt]:
        """Task by task, so that a run which is cut short has given each model the same ones."""
        attempts = []
        for task in self.tasks:
            for config in models:
                model = resolve(config)
                key = self._key(task.commit, model.name, model.identity, model.effort, most_steps(config), may_run)
                folder, stored = self._folder / "attempts" / key, self._stored.attempts.get(key)
                result, save = stored or Result(task.commit, model.name), partial(self._save, "attempts", key)
                attempts.append(Attempt(task, config, self._commands, may_run, folder, result, save, bool(stored)))
        return attempts

    async def run(self, attempts: Sequence[Attempt]) -> None:
        """Run those that have no verdict. One that cannot be finished has the reason in its result."""
        outages: Counter[str] = Counter()
        allowance, done = Allowance.of(self._config), sum(each.result.solved is not None for each in attempts)
        with ProgressBar(tr("Running"), len(attempts)) as bar:
            for attempt in (each for each in attempts if each.result.solved is None):
                model, name = attempt.result.model, f"{attempt.task.commit[:8]} {attempt.result.model}"
                if not attempt.result.stopped and (allowance.reached or outages[model] == _OUTAGES_IN_A_ROW):
                    attempt.put_off(str(allowance.refusal()) if allowance.reached else "")
                    continue

                def on_step(step: int, name: str = name, done: int = done) -> None:
                    spent = allowance.spending.bill.total
                    bar.show(
                        done, ", ".join(filter(None, (name, tr("step {n}", n=step) if step else tr("testing"), spent)))
                    )

                on_step(0)
                if not await self._holds(attempt.task):
                    attempt.put_off(
                        marked("A commit no longer passes its own tests here. The next run looks at it again.")
                    )
                    continue
                await attempt.run(self._history, self._copies, self.judge, on_step)
                result, done = attempt.result, done + 1
                outages[model] = outages[model] + 1 if result.solved is None else 0
                verdict = {True: tr("solved"), False: tr("not solved"), None: tr("not finished")}[result.solved]
                figures = [
                    plural("{n} step", "{n} steps", result.steps),
                    *([money(result.cost)] if result.cost else []),
                ]
                bar.finished(done, tr("{what}: {said}", what=name, said=tr(", ").join([verdict, *figures])))

    async def _task_of(self, commit: Commit) -> Task | Rejection:
        if found := self._stored.commits.get(key := self._key(commit.id)):
            return found
        try:
            found = await self.judge.task_of(commit)
        except ToolError as error:
            self.judge.failed = self.judge.failed or str(error)
            return "incomplete"
        self._tried_now.add(commit.id)
        # Until some commit has passed, the fault may be a package that the user is about to install.
        if found != "fails" or self.tasks:
            self._save("commits", key, found)
        return found

    async def _holds(self, task: Task) -> bool:
        if task.commit in self._tried_now or await self.judge.holds(task):
            self._tried_now.add(task.commit)
            return True
        with self._file.edit() as data:
            data["commits"].pop(self._key(task.commit), None)
        return False

    def _key(self, *parts: object) -> str:
        """Names an outcome by all that it depends on."""
        return hashlib.sha256(json.dumps([self._commands, self._copies.confined, *parts]).encode()).hexdigest()[:16]

    def _save(self, table: str, key: str, value: Any) -> None:
        with self._file.edit() as data:
            data.setdefault(table, {})[key] = msgspec.to_builtins(value)
