"""The tests that a turn's changes are most likely to break, which run before the whole suite."""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import ToolError
from jace.agent_core.features.checks.file_state import FileState
from jace.agent_core.features.checks.record import Record
from jace.agent_core.features.code_index.feature import CodeGraph
from jace.agent_core.policy.action import Action
from jace.agent_core.tools.base import RunContext
from jace.agent_core.workspace.check_commands import Check
from jace.agent_core.workspace.project_scripts import ProjectScripts
from jace.agent_core.workspace.runners import Narrowing

_SHORT_SECONDS, _FEW_FILES = 5, 8
"""A suite that took less, or has not been timed and has fewer files, just runs whole."""
_SHARE, _MOST_SHARE, _NEARLY_ALL = 0.2, 0.4, 0.8
"""Of the suite's lines: how many are chosen, how many at most, and how many may be plainly affected."""
_NEAREST = 3
"""How many tests are chosen even if they are long."""
_PLAINLY, _FAINTLY = 0.5, 0.01
"""How near a test is, against the nearest, to be plainly affected, and to be chosen at all."""
_MOST_CHANGES, _MOST_FILES = 100, 40
_WAIT_SECONDS, _COLD_SECONDS = 3.0, 0.0
"""How long a turn waits for a code graph that is up to date, and for one that is not. That goes on being built."""
_Near = dict[str, tuple[float, int]]


class Part(Struct, frozen=True):
    """Some of a check's tests."""

    check: Check
    before: str | None
    """The command for those of them that were there before the turn."""


class _Ranking(Struct, frozen=True):
    """A question to the code graph, of which tests are near the changes."""

    digest: str
    narrowing: Narrowing
    changed: set[str]
    near: asyncio.Task[_Near]


class AffectedTests:
    """Chooses the affected tests of one turn. The graph is asked early, so that it works while the model does."""

    def __init__(self, record: Record, runner: Runner) -> None:
        self._record, self._runner = record, runner
        self._rankings: dict[str, _Ranking] = {}
        self._asking = asyncio.Lock()
        self._is_asked = self._has_answered = False

    async def prepare(self, suites: Sequence[Check], now: FileState, context: RunContext) -> None:
        """Have the graph work out what it will be asked if the model stops now."""
        for check in suites:
            await self._ranking(check, now, context)
            if not self._is_asked and await self._suite(check, now, context):
                self._ask({}, [], context)

    async def of(self, check: Check, now: FileState, context: RunContext) -> Part | None:
        """The part of a check that is worth running first, if there is one."""
        before, is_all = self._record.before, check.command in self._record.too_slow
        if not (before and (ranking := await self._ranking(check, now, context))):
            return None
        await asyncio.wait([ranking.near], timeout=_WAIT_SECONDS if self._has_answered or is_all else _COLD_SECONDS)
        if not ranking.near.done() or ranking.near.cancelled():
            return None
        narrowing = ranking.narrowing
        chosen = _chosen(ranking.near.result(), ranking.changed, narrowing.unit, is_all)
        if not (command := narrowing.command(chosen)):
            return None
        # The narrowed command may be spelled otherwise than the check, and must not slip past a rule against that.
        action = Action("execute_command", "shell", command=check.command)
        if (await asyncio.to_thread(context.policy.judge, action)).outcome == "deny":
            return None
        return Part(Check(command), narrowing.command(path for path in chosen if path in before.versions))

    async def _ranking(self, check: Check, now: FileState, context: RunContext) -> _Ranking | None:
        before, states = self._record.before, self._record.states
        if not (before and self.is_long(check, context)):
            return None
        async with self._asking:
            if (known := self._rankings.get(check.command)) and known.digest == now.digest:
                return known
            if not 0 < len(changed := now.changed_since(before)) <= _MOST_CHANGES:
                return None
            if not (suite := await self._suite(check, now, context)):
                return None
            try:
                await states.fetch(before, changed)
                contents = await asyncio.gather(*(states.content(before, path) for path in changed))
            except ToolError:
                return None
            old = {path: data or b"" for path, data in zip(changed, contents, strict=True)}
            ranking = _Ranking(now.digest, suite[0], set(changed), self._ask(old, suite[1], context))
            self._rankings[check.command] = ranking
            return ranking

    def is_long(self, check: Check, context: RunContext) -> bool:
        """Whether a check is a suite that may be narrowed, and is not known to be quick."""
        # A worktree has no graph yet, and a list of the only calls allowed does not hold the narrowed one.
        if check.kind != "test" or context.workspace is not self._runner.workspace() or context.policy.confined:
            return False
        seconds = self._record.seconds(check.command)
        return seconds is None or seconds >= _SHORT_SECONDS or check.command in self._record.too_slow

    async def _suite(self, check: Check, state: FileState, context: RunContext) -> tuple[Narrowing, list[str]] | None:
        """How to narrow a check, and its test files, if it has enough of them."""
        is_timed = check.command in self._record.too_slow or self._record.has_run(check.command)

        def find() -> tuple[Narrowing, list[str]] | None:
            project = ProjectScripts(context.workspace.root, lambda path: context.policy.may_read(str(path)))
            narrowing = Narrowing.of(check.command, project)
            tests = list(filter(narrowing.runs, state.versions)) if narrowing else []
            return (narrowing, tests) if narrowing and len(tests) >= (2 if is_timed else _FEW_FILES) else None

        return await asyncio.to_thread(find)

    def _ask(self, old: Mapping[str, bytes], tests: list[str], context: RunContext) -> asyncio.Task[_Near]:
        from jace.agent_core.features.code_index.sources import Project

        def answered(_: object) -> None:
            self._has_answered = True

        self._is_asked = True
        task = self._runner.feature(CodeGraph).client.near_tests(Project.of(context), old, tests)
        task.add_done_callback(answered)
        return task


def _chosen(
    near: Mapping[str, tuple[float, int]], changed: set[str], unit: Callable[[str], str], regardless: bool
) -> list[str]:
    """The changed tests, and the nearest others. None if that would save little, unless `regardless`."""
    lengths: Counter[str] = Counter()
    for path, (_, length) in near.items():
        lengths[unit(path)] += length

    def share(paths: list[str]) -> float:
        return sum(lengths[each] for each in set(map(unit, paths))) / (lengths.total() or 1)

    others = sorted(near.keys() - changed, key=lambda path: (-near[path][0], path))
    others = [path for path in others if near[path][0] > _FAINTLY * near[others[0]][0]]
    chosen = sorted(near.keys() & changed)
    plainly = [path for path in others if near[path][0] >= _PLAINLY * near[others[0]][0]]
    for rank, path in enumerate(others[:_MOST_FILES]):
        if not rank or share([*chosen, path]) <= max(_MOST_SHARE if rank < _NEAREST else _SHARE, share(chosen)):
            chosen.append(path)
    return chosen if regardless or (share(chosen) <= _MOST_SHARE and share(plainly) < _NEARLY_ALL) else []
