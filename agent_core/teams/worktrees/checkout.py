"""Runs git for worktrees, in a way that leaves the user's index, stash and branch alone."""

import asyncio
import os
import secrets
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from jace.agent_core.errors import ToolError
from jace.agent_core.text import one_line
from jace.agent_core.workspace.encoding import readable
from jace.agent_core.workspace.git import without_headers
from jace.agent_core.workspace.workspace import Workspace

_SECONDS = 600
_AUTHOR = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "Jace"), ("EMAIL", "jace@localhost"))
}
_SETTINGS = (
    "core.quotePath=false",
    "core.safecrlf=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "merge.conflictStyle=merge",
    "rerere.enabled=false",
    "submodule.recurse=false",
)


@dataclass(frozen=True)
class Checkout:
    """The user's working tree, or a worktree. Git runs outside the sandbox, so `environ` must keep it inert."""

    top: Path
    git_dir: Path
    """Given outright, since an agent could point a worktree's `.git` file anywhere."""
    environ: Mapping[str, str]

    async def git(
        self, *arguments: str, settings: Sequence[str] = (), fine: Sequence[int] = (0,), **variables: str
    ) -> str:
        """Its output. An exit code that is not `fine` raises `ToolError`."""
        options = [word for setting in (*_SETTINGS, *settings) for word in ("-c", setting)]
        places = [f"--git-dir={self.git_dir}", f"--work-tree={self.top}"]
        environ = {**self.environ, **_AUTHOR, **variables}
        done = await Workspace(self.top).run(["git", *places, *options, *arguments], environ, seconds=_SECONDS)
        if done.code not in fine:
            said = one_line((done.errors or done.output).decode(errors="replace"), 600)
            raise ToolError(f"git {arguments[0]} {'took too long' if done.code is None else 'failed'}. {said}")
        return os.fsdecode(done.output).removesuffix("\n")

    async def names(self, command: str, *arguments: str) -> list[str]:
        return (await self.git(command, "-z", *arguments)).split("\0")[:-1]

    async def find(self, revision: str) -> str:
        """Empty if there is no such thing."""
        return await self.git("rev-parse", "-q", "--verify", revision, fine=(0, 1))

    async def picture(self, parent: str, message: str, without: Sequence[Path] = ()) -> str:
        """A commit, on no branch, of the files as they are now, untracked ones too. `parent` if they are the same."""
        index = self.git_dir / f"jace-index-{secrets.token_hex(4)}"
        left_out = [f":(literal,exclude){path}" for path in without if self.top in path.parents]
        try:
            # The copy knows which files are unchanged, and which are tracked although they are ignored.
            if (self.git_dir / "index").exists():
                await asyncio.to_thread(shutil.copy2, self.git_dir / "index", index)
                await self._unhide(index)
            # What git cannot add, such as a nested repository with no commit, must not stop the rest.
            await self.git("add", "-A", "--ignore-errors", "--", ".", *left_out, fine=(0, 1), GIT_INDEX_FILE=str(index))
            tree = await self.git("write-tree", GIT_INDEX_FILE=str(index))
        finally:
            for leftover in (index, index.with_suffix(".lock")):
                leftover.unlink(missing_ok=True)
        if parent and tree == await self.find(f"{parent}^{{tree}}"):
            return parent
        return await self.git("commit-tree", "--no-gpg-sign", "-m", message, *(["-p", parent] if parent else []), tree)

    async def commit(self, message: str) -> str:
        """Commit all that is there, which also concludes a merge. Never for the user's own working tree."""
        await self.git("add", "-A")
        if await self.git("diff-index", "--cached", "--name-only", "HEAD") or await self.find("MERGE_HEAD"):
            await self.git("commit", "-q", "--no-gpg-sign", "--allow-empty", "-m", message)
        return await self.find("HEAD")

    async def merge(self, commit: str) -> list[str]:
        """Start a merge, and return the paths in conflict."""
        drivers = await self.git("config", "--name-only", "--get-regexp", r"^merge\..*\.driver$", fine=(0, 1))
        plain = [f"{key}=git merge-file %A %O %B" for key in drivers.splitlines()]
        options = "--no-commit --no-ff --no-squash --no-verify-signatures --no-stat"
        try:
            await self.git("merge", *options.split(), commit, settings=plain)
        except ToolError:
            if not await self.unmerged():
                raise
        return await self.unmerged()

    async def unmerged(self) -> list[str]:
        return list(dict.fromkeys(row.partition("\t")[2] for row in await self.names("ls-files", "-u")))

    async def patch(self, old: str, new: str) -> str:
        patch = await self.git("diff-tree", "-r", "-p", "-M", "--no-ext-diff", "--no-textconv", old, new)
        return without_headers(readable(os.fsencode(patch)))

    async def _unhide(self, index: Path) -> None:
        """Edits that the user has told git to overlook are theirs all the same."""
        rows = [row for row in await self.names("ls-files", "-v") if row[0] in "hsS"]
        paths = await asyncio.to_thread(lambda: [row[2:] for row in rows if os.path.lexists(self.top / row[2:])])
        for flag in ("--no-assume-unchanged", "--no-skip-worktree") if paths else ():
            await self.git("update-index", flag, "--", *paths, GIT_INDEX_FILE=str(index))
