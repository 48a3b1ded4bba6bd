"""Turns a commit into a task by running its tests with and without it, and judges a model's work by those tests."""

from collections import Counter
from collections.abc import Sequence
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from jace.agent_core.features.checks.running import Output
from jace.agent_core.features.evaluation.copies import Copies, Copy
from jace.agent_core.features.evaluation.history import Commit, History, Tree
from jace.agent_core.text.language import marked, tr
from jace.agent_core.workspace.runners import narrowed
from jace.agent_core.workspace.totals import Totals

Rejection = Literal["message", "large", "passes", "fails", "flaky", "incomplete"]
REJECTIONS: dict[Rejection, str] = {
    "message": marked("{n} whose message says nothing"),
    "large": marked("{n} too large"),
    "passes": marked("{n} whose tests pass without the change"),
    "fails": marked("{n} whose tests fail with the change too"),
    "flaky": marked("{n} with flaky tests"),
    "incomplete": marked("{n} that git cannot check out"),
}
_SUITE_SECONDS = 120
"""A whole suite that takes longer does not judge. The commit's own tests then do so alone."""
_EXCERPT = 1500
_QUICK_SECONDS = 20
"""Tests that are quicker run three times on each side of a commit, and slower ones twice."""
_RULES = (
    "Make this change to the project. Tests that you cannot see will judge it, and your own changes to tests or to "
    "their settings are discarded. Its dependencies are installed: install nothing, and stay in this folder. "
    "Nobody will answer questions."
)


class Criterion(Struct, frozen=True):
    """A command, and how well it did with the true change. A model's work must do as well."""

    command: str
    seconds: float
    """How long it may take."""
    failures: tuple[str, ...] = ()
    """The keys of the failures that the true change leaves."""
    most_failed: int = 0
    least_passed: int = 0
    most_skipped: int = 0
    decides: bool = False
    """Whether it fails without the change. The others only show that nothing else broke."""

    @classmethod
    def of(cls, command: str, runs: Sequence[Output]) -> "Criterion":
        failures = reduce(or_, (Counter(run.failures()) for run in runs))
        return cls(
            command,
            seconds=round(60 + 5 * max(run.seconds for run in runs)),
            failures=tuple(failures.elements()),
            most_failed=max(failures.total(), *(Totals(run.whole).failures for run in runs)),
            least_passed=min(1, *map(_passed, runs)),
            most_skipped=max(Totals(run.whole).skipped for run in runs),
        )

    def is_met(self, run: Output) -> bool:
        """An exit code is not enough: source that exits early, or has tests skipped, gives 0 too."""
        new = not run.passed and (
            Counter(run.failures()) - Counter(self.failures) or Totals(run.whole).failures > self.most_failed
        )
        fewer = _passed(run) < self.least_passed or Totals(run.whole).skipped > self.most_skipped
        return not (run.unfinished or new or fewer)


class Task(Struct, frozen=True):
    commit: str
    parent: str
    title: str
    instruction: str
    criteria: tuple[Criterion, ...]


class Judge:
    def __init__(self, history: History, copies: Copies, commands: Sequence[str], folder: Path, seconds: float) -> None:
        """Its copies go in `folder`. A commit's own tests may take `seconds`."""
        self.failed = ""
        """How the newest commit failed its own tests, for telling the user why there are no tasks."""
        self._history, self._copies, self._commands = history, copies, commands
        self._folder, self._seconds = folder, seconds
        self._slow: set[str] = set()

    async def task_of(self, commit: Commit) -> Task | Rejection:
        if commit.says_nothing:
            return "message"
        if await self._history.is_too_large(commit):
            return "large"
        solved, unsolved = await self._history.tree(commit.id), await self._history.tree(commit.parent)
        async with (
            self._copies.temporary(self._folder / "after", solved) as after,
            self._copies.temporary(self._folder / "before", self._with_tests(unsolved, solved)) as before,
        ):
            found = [await self._criterion(command, commit.tests, before, after) for command in self._commands]
            criteria = [each for each in found if isinstance(each, Criterion)]
            if "flaky" in found or not any(each.decides for each in criteria):
                return "flaky" if "flaky" in found else "fails" if "fails" in found else "passes"
            for command in self._commands:
                if all(command != each.command for each in criteria) and (whole := await self._suite(command, after)):
                    criteria.append(whole)
        instruction = f"{commit.message}\n\n"
        if names := await self._history.new_names(commit):
            instruction += f"The tests use these names, which the project does not have yet: {', '.join(names)}.\n\n"
        return Task(commit.id, commit.parent, commit.title, instruction + _RULES, tuple(criteria))

    async def holds(self, task: Task) -> bool:
        """Whether the true change still solves a stored task. The installed packages may have changed since."""
        return (await self.verdict(task, await self._history.tree(task.commit)))[0]

    async def verdict(self, task: Task, work: Tree, objects: Sequence[Path] = ()) -> tuple[bool, str]:
        """Whether these files solve the task, and what the tests printed. They run in a fresh copy."""
        tree, printed = self._with_tests(work, await self._history.tree(task.commit)), ""
        async with self._copies.temporary(self._folder / "judged", tree, objects) as copy:
            for criterion in task.criteria:
                run = await copy.run(criterion.command, criterion.seconds)
                # A test may be flaky too seldom to have shown it so far.
                if not (criterion.is_met(run) or run.unfinished):
                    run = await copy.run(criterion.command, criterion.seconds)
                printed += f"$ {criterion.command}\n{run.whole}{run.unfinished}\n"
                if not criterion.is_met(run):
                    return False, printed
        return True, printed

    def _with_tests(self, work: Tree, commit: Tree) -> Tree:
        changeable = self._history.is_changeable
        own = {path: entry for path, entry in work.items() if changeable(path)}
        return own | {path: entry for path, entry in commit.items() if not changeable(path)}

    async def _criterion(self, check: str, tests: Sequence[str], before: Copy, after: Copy) -> Criterion | Rejection:
        root = after.config.root
        part = narrowed(check, root, [path for path in tests if (root / path).exists()])
        # A part can fail where the whole does not, as for its coverage.
        limits = {part: self._seconds, check: _SUITE_SECONDS} if part else {check: self._seconds}
        for command in (command for command in limits if command not in self._slow):
            if _is_usable(solved := await after.run(command, limits[command])):
                break
            if solved.unfinished and command == check:
                self._slow.add(check)
            said = solved.unfinished or solved.digest(_EXCERPT, Counter()).strip()
            self.failed = self.failed or tr(
                "With the newest such change, `{command}` gave:\n{said}", command=command, said=said
            )
        else:
            return "fails"
        criterion = Criterion.of(command, [solved])
        unsolved = await before.run(command, criterion.seconds)
        if unsolved.passed or not (solved.passed or _passed(solved) > _passed(unsolved)):
            return criterion if solved.passed else "fails"
        runs, earlier = [solved], [unsolved]
        for _ in range(2 if solved.seconds < _QUICK_SECONDS else 1):
            runs.append(await after.run(command, criterion.seconds))
            earlier.append(unsolved if unsolved.unfinished else await before.run(command, criterion.seconds))
        least = min(*map(_passed, runs), max(map(_passed, earlier)) + 1)
        criterion = replace(Criterion.of(command, runs), least_passed=least, decides=True)
        alike = len({frozenset(run.failures()) for run in runs}) == 1 and all(map(_is_usable, runs))
        steady = alike and not any(run.passed or criterion.is_met(run) for run in earlier)
        return criterion if steady else "flaky"

    async def _suite(self, command: str, after: Copy) -> Criterion | None:
        runs: list[Output] = []
        while len(runs) < 2 and command not in self._slow:
            runs.append(run := await after.run(command, _SUITE_SECONDS))
            if run.unfinished:
                self._slow.add(command)
            elif not _is_usable(run):
                return None
        return None if command in self._slow else Criterion.of(command, runs)


def _is_usable(run: Output) -> bool:
    """Whether it passed, or ran its tests and only some failed."""
    return run.passed or (not run.unfinished and Totals(run.whole).failures > 0 and _passed(run) > 0)


def _passed(run: Output) -> int:
    return Totals(run.whole).passed
