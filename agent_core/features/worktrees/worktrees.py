"""The worktrees of one project: makes, lists and removes them."""

import asyncio
import os
import re
import shutil
from collections.abc import Callable, Collection, Mapping
from difflib import unified_diff
from itertools import count
from pathlib import Path
from threading import Event
from typing import Any

import msgspec
from msgspec import Struct, field

from jace.agent_core.errors import ToolError
from jace.agent_core.events.data import Data
from jace.agent_core.features.worktrees.checkout import Capture, Checkout
from jace.agent_core.features.worktrees.feature import trash_folder
from jace.agent_core.features.worktrees.pending import File, uncancelled
from jace.agent_core.secrets.secrets import Secrets
from jace.agent_core.settings.atomic import make_private_folder
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.state_file import StateFile
from jace.agent_core.text import one_line
from jace.agent_core.text.decoding import readable
from jace.agent_core.text.language import Message
from jace.agent_core.workspace.dependencies import copy_ignored, is_installed, lend_dependencies
from jace.agent_core.workspace.git import Repository
from jace.agent_core.workspace.shell import environment
from jace.agent_core.workspace.trash import move_to_trash
from jace.agent_core.workspace.walk import paths_below, remove_folder
from jace.agent_core.workspace.workspace import Workspace

_REBUILT = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".venv", "node_modules"}
"""Ignored folders that hold nobody's work."""
_IGNORED = ("--others", "--ignored", "--exclude-standard", "--directory")


class Worktree(Data, frozen=True, kw_only=True):
    name: str
    branch: str
    git_dir: str
    base: str
    """The newest commit of the user's files that it has taken in."""
    conflicts: dict[str, str] = msgspec.field(default_factory=dict)
    """By path, the digest of each file as an unfinished merge left it."""
    check: str = ""
    """The command that must pass on the user's files after a merge."""


class Worktrees(Struct, frozen=True):
    config: Config
    main: Checkout
    prefix: str
    """The path from the repository's top to the project."""
    _checkouts: dict[tuple[str, str], Checkout] = field(default_factory=dict)

    @classmethod
    async def open(cls, config: Config) -> "Worktrees":
        """Open the project's worktrees. Raises `ToolError` without git, or outside a repository."""
        try:
            found = await Repository.open(Workspace(config.root), environment(config))
        except ToolError as error:
            cause = Message.both(str(error).partition(". ")[0], error.local.partition("。")[0].partition(". ")[0])
            raise ToolError("Worktrees need git and a repository (git init). {cause}.", cause=cause) from None
        top = config.root.joinpath(*[".."] * found.prefix.count("/")).resolve()
        # In a git hook, this variable names the user's index, which every worktree would then write to.
        environ = {name: value for name, value in found.inert.items() if name != "GIT_INDEX_FILE"}
        own = [config.home.resolve(), config.folder("worktrees").resolve()]
        return cls(config, Checkout(top, found.git_dir, environ, Secrets(config), own, inert=environ), found.prefix)

    @property
    def folder(self) -> Path:
        return self.config.folder("worktrees").resolve() / self.config.project_key

    @property
    def _file(self) -> StateFile:
        return StateFile(self.folder / "worktrees.json")

    def checkout(self, tree: Worktree) -> Checkout:
        if not (top := self.folder / tree.name).is_dir():
            raise ToolError(
                "The folder {top} is gone. What was saved of it is on the branch {branch}.", top=top, branch=tree.branch
            )
        made = Checkout(top, Path(tree.git_dir), self.main.environ, self.main.secrets)
        return self._checkouts.setdefault((tree.name, tree.git_dir), made)

    def root(self, name: str) -> Path:
        """The project's folder within a worktree."""
        return self.folder / name / self.prefix

    async def all(self) -> dict[str, Worktree]:
        trees = self._parsed(await asyncio.to_thread(self._file.read))
        return {name: await self._repaired(tree) for name, tree in trees.items()}

    async def get(self, name: str) -> Worktree:
        if tree := (await self.all()).get(name):
            return tree
        raise ToolError("There is no worktree {name!r}. /worktree list shows them.", name=one_line(name, 60))

    async def new(self, name: str, check: str = "", start: Capture | None = None) -> Worktree:
        """Make a worktree of the user's files as they are, or as they were at `start`."""
        if not re.fullmatch(r"\w[\w-]{0,59}", name):
            raise ToolError(
                "{name!r} cannot name a worktree. Use up to 60 letters, digits, - and _.", name=one_line(name, 60)
            )
        if name in await self.all():
            raise ToolError("There is a worktree {name} already, in {folder}.", name=name, folder=self.root(name))
        taken = (await self.main.git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads/jace")).split()
        stem = "jace-" if "jace" in taken else "jace/"
        branches = (f"{stem}{name}-{n}" if n > 1 else f"{stem}{name}" for n in count(1))
        branch = next(each for each in branches if each not in taken)
        base, private = start or await self.capture(await self.main.find("HEAD"))
        make_private_folder(self.folder)
        if (top := self.folder / name).exists():
            raise ToolError(
                "{top} is in the way, perhaps from a crash. Look at it, then run git worktree remove on it.", top=top
            )
        try:
            await uncancelled(self.main.git("worktree", "add", "-q", "--no-checkout", "-b", branch, str(top), base))
            git_dir = top / os.fsdecode((top / ".git").read_bytes()).removeprefix("gitdir:").strip()
            tree = Worktree(name=name, branch=branch, git_dir=str(git_dir), base=base, check=check)
            await self.checkout(tree).git("reset", "-q", "--hard", settings=["checkout.workers=0"])
        except asyncio.CancelledError:
            await uncancelled(self._delete(name, [branch]))
            raise
        return await uncancelled(self._finish(tree, private))

    async def lend(self, tree: Worktree, may_copy: Callable[[Path], bool]) -> dict[str, str]:
        """Give a worktree what git ignores and its code needs to run. Returns the variables for its commands."""
        top, copy, environ = self.main.top, self.checkout(tree).top, environment(self.config)
        ignored = set(await self.main.names("ls-files", *_IGNORED))
        folders, stop = tuple(path for path in ignored if path.endswith("/")), Event()

        def is_wanted(name: str) -> bool:
            path = self.prefix + name
            listed = path in ignored or path.startswith(folders)
            return listed and _is_older(top / path, copy) and not os.path.lexists(copy / path) and may_copy(top / path)

        def lend() -> dict[str, str]:
            if ignored:
                copy_ignored(top / self.prefix, copy / self.prefix, is_wanted, stop)
            # A package of a monorepo may have its dependencies at the top.
            lent = [lend_dependencies(top / part, copy / part, environ) for part in dict.fromkeys(["", self.prefix])]
            paths = os.pathsep.join(filter(None, (each.get("PYTHONPATH") for each in reversed(lent))))
            return lent[0] | ({"PYTHONPATH": paths} if paths else {})

        lending = asyncio.ensure_future(asyncio.to_thread(lend))
        try:
            return await asyncio.shield(lending)
        finally:
            stop.set()
            await asyncio.wait([lending])

    async def capture(self, parent: str, private: Collection[str] = ()) -> Capture:
        """A commit of the user's files as they are now."""
        return await self.main.capture(parent, "Your uncommitted changes", private)

    async def commit(self, tree: Worktree, message: str) -> list[str]:
        """Commit its work. Returns its private files, which are kept out of git and merged as plain files."""
        return await self.checkout(tree).commit(message, await self._copied(tree))

    async def original(self, tree: Worktree, path: str) -> bytes | None:
        """A file as the user's tree and the worktree last had it in common."""
        copy = await asyncio.to_thread(File.at, self._originals(tree.name) / path)
        return copy.content if copy else await self.main.content(tree.base, path)

    async def set_originals(self, tree: Worktree, files: Mapping[str, File | None]) -> None:
        for path, file in files.items():
            if file:
                await asyncio.to_thread(file.put, self._originals(tree.name) / path)
            else:
                (self._originals(tree.name) / path).unlink(missing_ok=True)

    async def private_changes(self, tree: Worktree, private: Collection[str]) -> dict[str, File | None]:
        changes = {}
        for path in private:
            file = await asyncio.to_thread(File.at, self.checkout(tree).top / path)
            if (file.content if file else None) != await self.original(tree, path):
                changes[path] = file
        return changes

    async def save(self, tree: Worktree) -> Worktree:
        await self._record(tree.name, tree)
        return tree

    async def changed(self, tree: Worktree) -> list[str]:
        """The paths that are not merged back yet."""
        tip, private = await self.now(tree)
        committed = await self.checkout(tree).names("diff-tree", "-r", "--name-only", tree.base, tip)
        return sorted({*committed, *await self.private_changes(tree, private)})

    async def patch(self, tree: Worktree, capture: Capture | None = None) -> str:
        """What a merge would bring, with its secrets masked."""
        tip, private = capture or await self.now(tree)
        parts = [await self.checkout(tree).patch(tree.base, tip)]
        for path, file in (await self.private_changes(tree, private)).items():
            sides = (await self.original(tree, path) or b"", file.content if file else b"")
            old, new = [readable(side).splitlines() for side in sides]
            parts += [f"diff --git a/{path} b/{path}", *list(unified_diff(old, new, lineterm=""))[2:]]
        return await asyncio.to_thread(self.main.secrets.mask, "\n".join(filter(None, parts)))

    async def ignored(self, tree: Worktree) -> list[str]:
        """Its ignored files and folders. Those of folders end with a slash."""
        return await self.checkout(tree).names("ls-files", *_IGNORED)

    async def uncommittable(self, tree: Worktree, now: Capture | None = None) -> list[str]:
        """What no commit can hold, and so would go with the folder: ignored files, secrets, nested repositories."""
        if not (self.folder / tree.name).is_dir():
            return []
        checkout = self.checkout(tree)
        ignored = await self.ignored(tree)
        listed = await checkout.names("ls-files", "--cached", "--others", "--exclude-standard")
        nested = await asyncio.to_thread(lambda: [p for p in listed if os.path.lexists(f"{checkout.top}/{p}/.git")])
        # Git also lists the folders that hold nothing but ignored files.
        leaves = [path for path in ignored if not any(other != path and other.startswith(path) for other in ignored)]
        copies = now.withheld if now else await checkout.withheld("HEAD", await self._copied(tree))
        work = [path for path in leaves if _REBUILT.isdisjoint(Path(path).parts) and path not in copies]
        work = await asyncio.to_thread(lambda: [path for path in work if not _is_lent(checkout.top, path)])
        return [*work, *nested, *(path for path, file in (await self.private_changes(tree, copies)).items() if file)]

    async def remove(self, tree: Worktree, keep_branch: bool = False) -> bool:
        """Delete its folder. Returns whether its branch stays, as it does if it holds work that is not merged."""
        if (self.folder / tree.name).is_dir():
            checkout = self.checkout(tree)
            tip, old = (await self.now(tree)).commit, await self.main.find(tree.branch)
            if old and await checkout.git("rev-list", "-1", old, f"^{tip}"):
                # Another branch was checked out meanwhile, and the work on both must stay within reach.
                parents = ["-p", tip, "-p", old]
                tip = await checkout.git("commit-tree", "--no-gpg-sign", "-m", "Saved", *parents, f"{tip}^{{tree}}")
            await checkout.git("update-ref", f"refs/heads/{tree.branch}", tip)
        return await uncancelled(self._remove_saved(tree, keep_branch))

    async def _remove_saved(self, tree: Worktree, keep_branch: bool) -> bool:
        top = self.folder / tree.name
        if Path(tree.git_dir).exists():
            if not Path(tree.git_dir, "locked").exists():
                await asyncio.to_thread(move_to_trash, top, trash_folder(self.config))
            await self.main.git("worktree", "remove", "--force", str(top))
        await self._forget(tree.name)
        if not await self.main.find(tree.branch):
            return False
        if keep_branch or await self.main.git("rev-list", "-1", tree.branch, f"^{tree.base}", "--"):
            return True
        await self.main.git("update-ref", "-d", f"refs/heads/{tree.branch}")
        return False

    async def discard(self, name: str) -> None:
        """Delete a worktree with its branch and all its work, also one that a kill has left half made."""
        await self._delete(name, [f"jace/{name}", f"jace-{name}"])

    async def _delete(self, name: str, branches: Collection[str]) -> None:
        await asyncio.to_thread(move_to_trash, self.folder / name, trash_folder(self.config))
        await asyncio.to_thread(remove_folder, self.folder / name)
        await self.main.git("worktree", "remove", "--force", "--force", str(self.folder / name), fine=(0, 128))
        await self._forget(name)
        for branch in branches:
            if await self.main.find(ref := f"refs/heads/{branch}"):
                await self.main.git("update-ref", "-d", ref)

    async def _forget(self, name: str) -> None:
        await asyncio.to_thread(shutil.rmtree, self._originals(name), ignore_errors=True)
        await self._record(name, None)

    async def _finish(self, tree: Worktree, private: list[str]) -> Worktree:
        """Give a new worktree its private files, and record it."""
        top = self.folder / tree.name
        self.root(tree.name).mkdir(parents=True, exist_ok=True)
        await asyncio.to_thread(shutil.rmtree, self._originals(tree.name), ignore_errors=True)
        files = await asyncio.to_thread(lambda: {path: File.at(self.main.top / path) for path in private})
        await self.set_originals(tree, files)
        for path, file in files.items():
            if file:
                await asyncio.to_thread(file.put, top / path)
        await self.checkout(tree).hide(private)
        return await self.save(tree)

    async def _repaired(self, tree: Worktree) -> Worktree:
        """Repair the absolute paths between a worktree and its repository after the project has moved."""
        git_dir = self.main.git_dir
        common = git_dir.parent.parent if (git_dir / "commondir").exists() else git_dir
        if (here := common / "worktrees" / Path(tree.git_dir).name).resolve() == Path(tree.git_dir).resolve():
            return tree
        top, link = self.folder / tree.name, File.at(here / "gitdir")
        if not link or (here / os.fsdecode(link.content).strip()).resolve() != top / ".git":
            return msgspec.structs.replace(tree, git_dir=f"{here}.gone")
        if top.is_dir():
            # `git worktree repair` would leave it with another repository that has taken the old path.
            await asyncio.to_thread(File(0o644, b"gitdir: %s\n" % os.fsencode(here)).put, top / ".git")
        return await self.save(msgspec.structs.replace(tree, git_dir=str(here)))

    async def _copied(self, tree: Worktree) -> list[str]:
        folder = self._originals(tree.name)
        files = await asyncio.to_thread(lambda: [path for path in folder.rglob("*") if not path.is_dir()])
        return [file.relative_to(folder).as_posix() for file in files]

    def _originals(self, name: str) -> Path:
        return self.folder / ".originals" / name

    async def now(self, tree: Worktree) -> Capture:
        """A commit of a worktree's files as they are now."""
        checkout = self.checkout(tree)
        return await checkout.capture(await checkout.find("HEAD"), f"Work in {tree.name}", await self._copied(tree))

    async def _record(self, name: str, tree: Worktree | None) -> None:
        def write() -> None:
            with self._file.edit() as data:
                trees = {**self._parsed(data), name: tree}
                data["worktrees"] = [msgspec.to_builtins(each) for each in trees.values() if each]

        await asyncio.to_thread(write)

    def _parsed(self, data: dict[str, Any]) -> dict[str, Worktree]:
        return {tree.name: tree for tree in self._file.shaped(data.get("worktrees", []), list[Worktree])}


def _is_lent(top: Path, path: str) -> bool:
    """Whether an ignored file or folder holds only what `lend` put there: links, or files older than the worktree."""
    if any(is_installed(top / folder) for folder in (Path(path), *Path(path).parents[:-1])):
        return True
    files = [each for each in (top / path, *paths_below(top / path)) if each.is_symlink() or not each.is_dir()]
    return all(_is_older(file, top) for file in files if _REBUILT.isdisjoint(file.relative_to(top).parts))


def _is_older(file: Path, worktree: Path) -> bool:
    return file.lstat().st_mtime_ns < (worktree / ".git").stat().st_mtime_ns
