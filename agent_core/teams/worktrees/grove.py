"""The worktrees of one project: makes, lists and removes them."""

import asyncio
import os
import re
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from jace.agent_core.data import Data
from jace.agent_core.errors import ToolError
from jace.agent_core.settings.atomic import make_private_folder
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.state_file import StateFile
from jace.agent_core.teams.worktrees.checkout import Checkout
from jace.agent_core.text import one_line
from jace.agent_core.workspace.git import Repository
from jace.agent_core.workspace.shell import environment
from jace.agent_core.workspace.workspace import Workspace

_REBUILT = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".venv", "node_modules"}
"""Ignored folders that hold nobody's work."""


class Worktree(Data, frozen=True, kw_only=True):
    name: str
    branch: str
    git_dir: str
    base: str
    """The newest commit of the user's files that it has taken in."""
    conflicts: dict[str, str] = msgspec.field(default_factory=dict)
    """By path, the digest of each file as an unfinished merge left it."""


@dataclass(frozen=True)
class Grove:
    config: Config
    main: Checkout
    prefix: str
    """From the repository's top to the project."""

    @classmethod
    async def open(cls, config: Config) -> "Grove":
        """Raises `ToolError` without git, or outside a repository."""
        try:
            found = await Repository.open(Workspace(config.root), environment(config))
        except ToolError as error:
            cause = str(error).partition(". ")[0]
            raise ToolError(f"Worktrees need git and a repository (git init). {cause}.") from None
        top = config.root.joinpath(*[".."] * found.prefix.count("/")).resolve()
        # In a git hook, this variable names the user's index, which every worktree would then write to.
        environ = {name: value for name, value in found.inert.items() if name != "GIT_INDEX_FILE"}
        return cls(config, Checkout(top, found.git_dir, environ), found.prefix)

    @property
    def _folder(self) -> Path:
        return self.config.folder("worktrees").resolve() / self.config.project_key

    @property
    def _file(self) -> StateFile:
        return StateFile(self._folder / "worktrees.json")

    def checkout(self, tree: Worktree) -> Checkout:
        if not (top := self._folder / tree.name).is_dir():
            raise ToolError(f"The folder {top} is gone. What was saved of it is on the branch {tree.branch}.")
        return Checkout(top, Path(tree.git_dir), self.main.environ)

    def root(self, name: str) -> Path:
        """The project's folder within a worktree."""
        return self._folder / name / self.prefix

    async def all(self) -> dict[str, Worktree]:
        return self._parsed(await asyncio.to_thread(self._file.read))

    async def get(self, name: str) -> Worktree:
        if tree := (await self.all()).get(name):
            return tree
        raise ToolError(f"There is no worktree {one_line(name, 60)!r}. /worktree list shows them.")

    async def new(self, name: str) -> Worktree:
        if not re.fullmatch(r"\w[\w-]{0,59}", name):
            raise ToolError(f"{one_line(name, 60)!r} cannot name a worktree. Use up to 60 letters, digits, - and _.")
        if name in await self.all():
            raise ToolError(f"There is a worktree {name} already, in {self.root(name)}.")
        taken = (await self.main.git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads/jace")).split()
        stem = "jace-" if "jace" in taken else "jace/"
        branch = next(free for n in count(1) if (free := f"{stem}{name}" + f"-{n}" * (n > 1)) not in taken)
        base = await self.picture(await self.main.find("HEAD"))
        make_private_folder(self._folder)
        making = asyncio.create_task(self._make(name, branch, base))
        try:
            return await asyncio.shield(making)
        finally:
            # A cancel must not leave a folder that is half checked out.
            await asyncio.wait([making])

    async def picture(self, parent: str) -> str:
        """A commit of the user's files as they are now."""
        own = [self.config.home.resolve(), self._folder]
        return await self.main.picture(parent, "Your uncommitted changes", own)

    async def save(self, tree: Worktree) -> Worktree:
        await self._record(tree.name, tree)
        return tree

    async def changed(self, tree: Worktree) -> list[str]:
        """The paths that are not merged back yet."""
        checkout = self.checkout(tree)
        return await checkout.names("diff-tree", "-r", "--name-only", tree.base, await self._now(tree))

    async def patch(self, tree: Worktree) -> str:
        return await self.checkout(tree).patch(tree.base, await self._now(tree))

    async def loose(self, tree: Worktree) -> list[str]:
        """What no commit can hold, and so would go with the folder: ignored files and nested repositories."""
        if not (self._folder / tree.name).is_dir():
            return []
        checkout = self.checkout(tree)
        ignored = await checkout.names("ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
        listed = await checkout.names("ls-files", "--cached", "--others", "--exclude-standard")
        nested = await asyncio.to_thread(lambda: [p for p in listed if os.path.lexists(checkout.top / p / ".git")])
        # Git also lists the folders that hold nothing but ignored files.
        leaves = [path for path in ignored if not any(other != path and other.startswith(path) for other in ignored)]
        return [path for path in leaves if _REBUILT.isdisjoint(Path(path).parts)] + nested

    async def remove(self, tree: Worktree, keep_branch: bool = False) -> bool:
        """Delete its folder. Returns whether its branch stays, as it does if it holds work that is not merged."""
        top = self._folder / tree.name
        if top.is_dir():
            checkout = self.checkout(tree)
            tip, old = await self._now(tree), await self.main.find(tree.branch)
            if old and await checkout.git("rev-list", "-1", old, f"^{tip}"):
                # Another branch was checked out meanwhile, and the work on both must stay within reach.
                parents = ["-p", tip, "-p", old]
                tip = await checkout.git("commit-tree", "--no-gpg-sign", "-m", "Saved", *parents, f"{tip}^{{tree}}")
            await checkout.git("update-ref", f"refs/heads/{tree.branch}", tip)
        if Path(tree.git_dir).exists():
            await self.main.git("worktree", "remove", "--force", str(top))
        await self._record(tree.name, None)
        if not await self.main.find(tree.branch):
            return False
        if keep_branch or await self.main.git("rev-list", "-1", tree.branch, f"^{tree.base}", "--"):
            return True
        await self.main.git("update-ref", "-d", f"refs/heads/{tree.branch}")
        return False

    async def _make(self, name: str, branch: str, base: str) -> Worktree:
        if (top := self._folder / name).exists():
            raise ToolError(
                f"{top} is in the way, perhaps from a crash. Look at it, then run git worktree remove on it."
            )
        await self.main.git("worktree", "add", "-q", "-b", branch, str(top), base)
        git_dir = top / os.fsdecode((top / ".git").read_bytes()).removeprefix("gitdir:").strip()
        self.root(name).mkdir(parents=True, exist_ok=True)
        return await self.save(Worktree(name=name, branch=branch, git_dir=str(git_dir), base=base))

    async def _now(self, tree: Worktree) -> str:
        checkout = self.checkout(tree)
        return await checkout.picture(await checkout.find("HEAD"), f"Work in {tree.name}")

    async def _record(self, name: str, tree: Worktree | None) -> None:
        def write() -> None:
            with self._file.edit() as data:
                trees = {**self._parsed(data), name: tree}
                data["worktrees"] = [msgspec.to_builtins(each) for each in trees.values() if each]

        await asyncio.to_thread(write)

    def _parsed(self, data: dict[str, Any]) -> dict[str, Worktree]:
        return {tree.name: tree for tree in self._file.shaped(data.get("worktrees", []), list[Worktree])}
