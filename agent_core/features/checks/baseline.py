"""A copy of the project as it was before the turn, in which a check shows what failed already."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from threading import Event

from jace.agent_core.engine.runner import Runner
from jace.agent_core.features.checks.file_state import LINK, PROGRAM, FileState, FileStates
from jace.agent_core.features.checks.running import labelled
from jace.agent_core.text.language import marked
from jace.agent_core.tools.base import RunContext
from jace.agent_core.workspace.dependencies import copy_ignored, lend_dependencies
from jace.agent_core.workspace.shell import environment
from jace.agent_core.workspace.trash import remove_temporary
from jace.agent_core.workspace.walk import stop_on_exit


@asynccontextmanager
async def as_it_was(
    before: FileState, now: FileState, states: FileStates, runner: Runner, context: RunContext
) -> AsyncIterator[RunContext]:
    """A context whose commands run in the copy. Raises `ToolError` or `OSError` if that cannot be made."""
    await states.fetch(before, changed := now.changed_since(before))
    old = {path: await states.content(before, path) for path in changed}
    project, top = context.workspace.root, Path(tempfile.mkdtemp(prefix="jace-before-")).resolve()
    copy = top / (project.name or "project")
    try:
        with stop_on_exit() as stop:
            await asyncio.to_thread(_fill, copy, project, before, old, stop)
        environ = {**environment(context.config), **context.workspace.variables}
        runner.workspace(copy).variables = await asyncio.to_thread(lend_dependencies, project, copy, environ)
        yield labelled(runner.context(context.agent_id, copy), marked("Before this turn:"), folded=True)
    finally:
        await runner.leave(copy)
        await asyncio.to_thread(remove_temporary, top)


def _fill(copy: Path, project: Path, before: FileState, old: Mapping[str, bytes | None], stop: Event) -> None:
    copy.mkdir()
    for path, version in before.versions.items():
        if stop.is_set():
            return
        (target := copy / path).parent.mkdir(parents=True, exist_ok=True)
        if (data := old.get(path)) is None:
            shutil.copy2(project / path, target, follow_symlinks=False)
        elif version.startswith(LINK):
            target.symlink_to(os.fsdecode(data))
        else:
            target.write_bytes(data)
            target.chmod(0o755 if version.startswith(PROGRAM) else 0o644)

    def is_as_it_was(path: str) -> bool:
        if path in before.versions or path in old:
            return False
        # What was built during the turn holds the turn's changes. On Windows the second time is that of creation.
        status = (project / path).lstat()
        return max(status.st_mtime_ns, status.st_ctime_ns) < before.taken

    copy_ignored(project, copy, is_as_it_was, stop)
