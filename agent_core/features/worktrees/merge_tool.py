"""Writes a worktree's result into the user's files, and takes it back, as calls that the audit and undo cover."""

import asyncio
import os
from dataclasses import dataclass
from typing import Self

from jace.agent_core.errors import ToolError
from jace.agent_core.events.display import Display
from jace.agent_core.features.worktrees.checkout import Capture
from jace.agent_core.features.worktrees.pending import File, PendingMerge, uncancelled
from jace.agent_core.features.worktrees.worktrees import Worktree, Worktrees
from jace.agent_core.policy.action import Action
from jace.agent_core.policy.rules import WRITES
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message, marked, tr
from jace.agent_core.tools.arguments import Arguments
from jace.agent_core.tools.base import RunContext, Tool, ToolResult

_SHOWN_CHARACTERS = 100_000
_SUBMODULE = "160000"


@dataclass
class MergeWorktreeTool(Tool[Arguments]):
    """Internal tool that writes a merge into the project. It stays pending until it is made final or taken back."""

    name = "merge_worktree"
    description = "Merge a worktree."
    arguments = Arguments
    effect = "write"

    worktrees: Worktrees
    tree: Worktree
    tip: Capture
    changes: dict[str, str]
    """By path from the repository's top, git's letter for the change."""
    private_changes: dict[str, File | None]
    """The worktree's files that are changed and kept out of git."""
    written: bool = False
    overtaken: bool = False
    """Whether nothing was written, because one of the files changed after the worktree had caught up."""

    @classmethod
    async def of(cls, worktrees: Worktrees, tree: Worktree, withheld: list[str]) -> Self:
        """Make the tool for a worktree that has caught up, without conflicts."""
        tip, private = await worktrees.checkout(tree).find("HEAD"), await worktrees.private_changes(tree, withheld)
        words = await worktrees.main.names("diff-tree", "-r", "--no-renames", tree.base, tip)
        rows = zip(words[::2], words[1::2], strict=True)
        changes = {path: row[-1] for row, path in rows if _SUBMODULE not in row[1:].split()[:2]}
        return cls(
            worktrees,
            tree,
            Capture(tip, withheld),
            changes | {path: "M" if file else "D" for path, file in private.items()},
            private,
        )

    def action(self, arguments: Arguments) -> Action:
        """The action to judge, as an edit. A link is named by its folder, as its own name means its target."""
        files = (self.worktrees.main.top / path for path in self.changes)
        paths = (
            os.path.relpath(file.parent if file.is_symlink() else file, self.worktrees.config.root) for file in files
        )
        return Action(WRITES[0], self.effect, paths=tuple(paths))

    async def preview(self, arguments: Arguments, context: RunContext) -> Display:
        body = await self.worktrees.patch(self.tree, self.tip)
        if (more := len(body) - _SHOWN_CHARACTERS) > 0:
            rest = tr(
                "… {more:,} more characters are not shown. /worktree diff {name} shows them.",
                more=more,
                name=self.tree.name,
            )
            body = "\n".join([tr("It changes: {paths}", paths=", ".join(self.changes)), body[:_SHOWN_CHARACTERS], rest])
        note = Message.plural("{n} file", "{n} files", len(self.changes))
        return Display(verb=marked("Merge"), subject=self.tree.branch, kind="diff", body=body).worded(note=note)

    async def run(self, arguments: Arguments, context: RunContext) -> ToolResult:
        main, base = self.worktrees.main, self.tree.base
        now, outside_git = await self.worktrees.capture(base, self.tip.withheld)
        if self.changes.keys() & await main.names("diff-tree", "-r", "--name-only", base, now):
            self.overtaken = True
            raise ToolError("Its files changed meanwhile, so nothing was written.")
        head = await main.find("HEAD")
        files = {path: await self._result(path, path in outside_git) for path in self.changes}
        pending = PendingMerge(self.worktrees.config)
        await uncancelled(asyncio.to_thread(pending.write, main.top, self.tree.name, head, files))
        self.written = True
        paths = one_line(", ".join(self.changes), 400)
        return ToolResult.saying(
            Message.plural("Merged {n} file: {paths}", "Merged {n} files: {paths}", len(self.changes), paths=paths)
        )

    async def _result(self, path: str, outside_git: bool) -> File | None:
        """What the user's file is to become. One that was there keeps its permissions, but for the one git tracks."""
        worktrees = self.worktrees
        mine = await asyncio.to_thread(File.at, worktrees.main.top / path)
        theirs = await asyncio.to_thread(File.at, worktrees.checkout(self.tree).top / path)
        if self.changes[path] == "D":
            theirs = None
        if outside_git:
            theirs = await self._merged_outside_git(path, mine, theirs)
        elif mine and self.changes[path] == "A":
            raise ToolError("It would overwrite your {path}, which git ignores. Move that away first.", path=path)
        if not (mine and theirs) or mine.is_link or theirs.is_link:
            return theirs
        return File(mine.mode | (mine.mode & 0o444) >> 2 if theirs.mode & 0o100 else mine.mode & ~0o111, theirs.content)

    async def _merged_outside_git(self, path: str, mine: File | None, theirs: File | None) -> File | None:
        original = await self.worktrees.original(self.tree, path)
        if (mine.content if mine else None) in (original, theirs.content if theirs else None):
            return theirs
        if mine and theirs and original is not None and not (mine.is_link or theirs.is_link):
            content, clean = await self.worktrees.main.merge_text(
                original, mine.content, theirs.content, self.worktrees.folder
            )
            if clean:
                return File(theirs.mode, content)
        raise ToolError(
            "You and the worktree both changed {path}, which is kept out of git for its secrets. Make the two agree.",
            path=path,
        )


@dataclass
class TakeBackTool(Tool[Arguments]):
    """Internal tool that takes a pending merge back."""

    name = "take_back_merge"
    description = "Take a merge back."
    arguments = Arguments
    effect = "write"

    merge_tool: MergeWorktreeTool
    note: str | Message = ""

    def action(self, arguments: Arguments) -> Action:
        return self.merge_tool.action(arguments)

    async def preview(self, arguments: Arguments, context: RunContext) -> Display:
        return Display(verb=marked("Take back"), subject=self.merge_tool.tree.branch)

    async def run(self, arguments: Arguments, context: RunContext) -> ToolResult:
        worktrees = self.merge_tool.worktrees
        self.note = await PendingMerge(worktrees.config).take_back(worktrees.main)
        return ToolResult.saying(Message.joined(" ", [Message("The merge was taken back."), self.note]))
