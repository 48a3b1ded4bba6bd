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
_WAIT_SECONDS = 3.0
"""How long a turn waits for the code graph. It goes on being built for the next one."""


class Part(Struct, frozen=True):
    """Some of a check's tests."""

    check: Check
    before: str | None
    """The command for those of them that were there before the turn."""


async def prepare(checks: Sequence[Check], record: Record, runner: Runner, context: RunContext) -> None:
    """Begin to build the code graph, if it will be needed when the model stops."""
    for check in checks:
        if record.before and await _suite(check, record.before, record, runner, context):
            await _near_tests(runner, context, {}, [], 0)
            return


async def affected(check: Check, now: FileState, record: Record, runner: Runner, context: RunContext) -> Part | None:
    """The part of a check that is worth running first, if there is one."""
    before = record.before
    if not before or not (suite := await _suite(check, now, record, runner, context)):
        return None
    narrowing, tests = suite
    if not 0 < len(changed := now.changed_since(before)) <= _MOST_CHANGES:
        return None
    try:
        await record.states.fetch(before, changed)
        contents = await asyncio.gather(*(record.states.content(before, path) for path in changed))
    except ToolError:
        return None
    old = {path: data or b"" for path, data in zip(changed, contents, strict=True)}
    near = await _near_tests(runner, context, old, tests, _WAIT_SECONDS)
    chosen = _chosen(near, set(changed), narrowing.unit, check.command in record.too_slow)
    if not (command := narrowing.command(chosen)):
        return None
    # The narrowed command may be spelled otherwise than the check, and must not slip past a rule against that.
    verdict = await asyncio.to_thread(context.policy.judge, Action("execute_command", "shell", command=check.command))
    if verdict.outcome == "deny":
        return None
    return Part(Check(command), narrowing.command(path for path in chosen if path in before.versions))


async def _suite(
    check: Check, state: FileState, record: Record, runner: Runner, context: RunContext
) -> tuple[Narrowing, list[str]] | None:
    """How to narrow a check, and its test files, if it is long enough for that."""
    seconds = record.too_slow.get(check.command) or record.seconds(check.command)
    # A worktree has no graph yet, and a list of the only calls allowed does not hold the narrowed one.
    if check.kind != "test" or context.workspace is not runner.workspace() or context.policy.confined:
        return None
    if seconds is not None and seconds < _SHORT_SECONDS and check.command not in record.too_slow:
        return None

    def find() -> tuple[Narrowing, list[str]] | None:
        project = ProjectScripts(context.workspace.root, lambda path: context.policy.may_read(str(path)))
        narrowing = Narrowing.of(check.command, project)
        tests = list(filter(narrowing.runs, state.versions)) if narrowing else []
        return (narrowing, tests) if narrowing and len(tests) >= (_FEW_FILES if seconds is None else 2) else None

    return await asyncio.to_thread(find)


async def _near_tests(
    runner: Runner, context: RunContext, old: Mapping[str, bytes], tests: list[str], seconds: float
) -> dict[str, tuple[float, int]]:
    from jace.agent_core.features.code_index.sources import Project

    return await runner.feature(CodeGraph).client.near_tests(Project.of(context), old, tests, seconds)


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
