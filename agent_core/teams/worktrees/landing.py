"""Writes a worktree's result into the user's files as one call, so that the gate, the audit and undo all cover it."""

import asyncio
import contextlib
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from jace.agent_core.display import Display
from jace.agent_core.errors import ToolError
from jace.agent_core.policy.action import Action
from jace.agent_core.policy.rules import WRITES
from jace.agent_core.settings.atomic import replacing
from jace.agent_core.teams.worktrees.grove import Grove, Worktree
from jace.agent_core.text import count, one_line
from jace.agent_core.tools.base import Arguments, RunContext, Tool, ToolResult

_SHOWN_CHARACTERS = 100_000
_SUBMODULE = "160000"


@dataclass
class Landing(Tool[Arguments]):
    """No model is offered it."""

    name = "merge_worktree"
    description = "Merge a worktree."
    arguments = Arguments
    effect = "write"

    grove: Grove
    tree: Worktree
    tip: str
    changes: dict[str, str]
    """By path from the repository's top, git's letter for the change."""
    written: bool = False
    overtaken: bool = False
    """Nothing was written, since one of the files changed after the worktree had caught up."""

    @classmethod
    async def of(cls, grove: Grove, tree: Worktree) -> Self:
        """For a worktree that has caught up, without conflicts."""
        tip = await grove.checkout(tree).find("HEAD")
        words = await grove.main.names("diff-tree", "-r", "--no-renames", tree.base, tip)
        rows = zip(words[::2], words[1::2], strict=True)
        return cls(grove, tree, tip, {path: row[-1] for row, path in rows if _SUBMODULE not in row[1:].split()[:2]})

    def action(self, arguments: Arguments) -> Action:
        """The rules for edits apply. A link is named by its folder, since its own name means its target."""
        files = (self.grove.main.top / path for path in self.changes)
        paths = (os.path.relpath(file.parent if file.is_symlink() else file, self.grove.config.root) for file in files)
        return Action(WRITES[0], self.effect, paths=tuple(paths))

    async def preview(self, arguments: Arguments, context: RunContext) -> Display:
        body = (await self.grove.main.patch(self.tree.base, self.tip))[:_SHOWN_CHARACTERS]
        note = count(len(self.changes), "file")
        return Display(verb="Merge", subject=self.tree.branch, note=note, kind="diff", body=body)

    async def run(self, arguments: Arguments, context: RunContext) -> ToolResult:
        now = await self.grove.picture(self.tree.base)
        if self.changes.keys() & await self.grove.main.names("diff-tree", "-r", "--name-only", self.tree.base, now):
            self.overtaken = True
            raise ToolError("Its files changed meanwhile, so nothing was written.")
        writing = asyncio.create_task(asyncio.to_thread(self._write))
        try:
            await asyncio.shield(writing)
        finally:
            # Half a merge is worse than a late cancel.
            await asyncio.wait([writing])
        self.written = True
        return ToolResult(f"Merged {count(len(self.changes), 'file')}: {one_line(', '.join(self.changes), 400)}")

    def _write(self) -> None:
        source, top = self.grove.checkout(self.tree).top, self.grove.main.top
        for path, change in self.changes.items():
            if change == "A" and ((top / path).is_file() or (top / path).is_symlink()):
                raise ToolError(f"It would overwrite your {path}, which git ignores. Move that away first.")
        for path in (path for path, change in self.changes.items() if change == "D"):
            (top / path).unlink(missing_ok=True)
            self._drop_empty_folders(top / path)
        for path in (path for path, change in self.changes.items() if change != "D"):
            _copy(source / path, top / path)

    def _drop_empty_folders(self, file: Path) -> None:
        with contextlib.suppress(OSError):
            for folder in file.parents:
                if self.grove.config.root in folder.parents:
                    folder.rmdir()


def _copy(source: Path, target: Path) -> None:
    """A file that was there keeps its permissions, but for the one that git tracks."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target) as draft:
        shutil.copy(source, draft, follow_symlinks=False)
        if target.is_file() and not (target.is_symlink() or source.is_symlink()):
            old, runnable = target.stat().st_mode, source.stat().st_mode & 0o100
            draft.chmod(old | (old & 0o444) >> 2 if runnable else old & ~0o111)
