"""The user's own repository. Reading it runs no program that it names, and a commit leaves other staging alone."""

import asyncio
import os
import re
import secrets
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from jace.agent_core.errors import ToolError
from jace.agent_core.text import printable
from jace.agent_core.workspace.encoding import readable
from jace.agent_core.workspace.git_settings import GitSettings
from jace.agent_core.workspace.workspace import Finished, Workspace

_UNFINISHED = {"MERGE_HEAD": "merge", "CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert"}
_SAID_CHARACTERS = 8000


@dataclass(frozen=True)
class Entry:
    code: str
    """The two letters of `git status --short`."""
    path: str
    """Relative to the project."""


@dataclass(frozen=True)
class Repository:
    workspace: Workspace
    environ: Mapping[str, str]
    inert: Mapping[str, str]
    """The environment for reading. In it git starts nothing of the project's, in submodules either."""
    git_dir: Path
    prefix: str
    """From the repository's top to the project."""

    @classmethod
    async def open(cls, workspace: Workspace, environ: Mapping[str, str]) -> "Repository":
        asked = ["git", "rev-parse", "--is-inside-work-tree", "--absolute-git-dir", "--show-prefix"]
        try:
            found = await workspace.run(asked, {**environ, "LC_ALL": "C"})
        except FileNotFoundError:
            raise ToolError("git is not installed, or not on the PATH. Ask the user to install it.") from None
        if b"not a git repository" in found.errors or found.output.startswith(b"false"):
            raise ToolError("The project is not in a git repository. If the user wants one, run git init.")
        _, git_dir, prefix = os.fsdecode(_checked(found, "rev-parse")).removesuffix("\n").split("\n", 2)
        root = workspace.root
        inert = await asyncio.to_thread(lambda: GitSettings.read(root, environ, root).inert_environment(root))
        return cls(workspace, environ, inert, Path(git_dir), prefix)

    async def status(self, every_file: bool = False) -> tuple[str, list[Entry]]:
        """The branch and the project's changes. An untracked folder is one entry, unless `every_file`."""
        options = "--porcelain -z --branch --no-renames --ignore-submodules=dirty"
        output = await self._read("status", *options.split(), "-uall" if every_file else "-unormal", "--", ".")
        branch, *rows = os.fsdecode(output).split("\0")[:-1]
        return branch[3:], [Entry(row[:2], row[3:].removeprefix(self.prefix) or "./") for row in rows]

    async def diff(self, path: str, staged: bool, without: Sequence[str]) -> bytes:
        options = "--no-ext-diff --no-textconv --no-color --relative --submodule=short --ignore-submodules=dirty"
        paths = [f":(literal){path}", *(f":(literal,exclude){each}" for each in without)]
        return await self._read("diff", *options.split(), *["--cached"] * staged, "--", *paths)

    async def blob(self, name: str) -> bytes:
        """A file as the repository has it, by a name such as `HEAD~2:a.txt`."""
        return await self._read("cat-file", "blob", "--end-of-options", name)

    def require_idle(self) -> None:
        for marker, work in _UNFINISHED.items():
            if (self.git_dir / marker).exists():
                raise ToolError(
                    f"A {work} is in progress, and its commit must take all that is staged. "
                    f"Finish it with the commands git add and git {work} --continue."
                )
        if (self.git_dir / "index.lock").exists():
            raise ToolError("Another git process holds index.lock. Try again, and if it stays, tell the user.")

    async def head(self) -> str:
        """Empty before the first commit."""
        found = await self.workspace.run(["git", "rev-parse", "-q", "--verify", "HEAD"], self.inert)
        return "" if found.code == 1 else _checked(found, "rev-parse").decode().strip()

    async def commit(self, message: str, entries: Sequence[Entry], seconds: float) -> str:
        """Built in an index of its own, so that a hook's refusal, a cancel or a crash leaves the user's alone."""
        index = self.git_dir / f"jace-index-{secrets.token_hex(4)}"
        private = {**self.environ, "GIT_INDEX_FILE": str(index)}
        # After `git rm --cached`, an ignored file is still on disk, and must not come back.
        kept = {entry.path for entry in entries if entry.code != "D "}
        dropped = {entry.path for entry in entries} - kept
        parent = await self.head()
        try:
            if parent:
                # The copy knows which files are unchanged, which spares git from reading them all.
                if (self.git_dir / "index").exists():
                    await asyncio.to_thread(shutil.copy2, self.git_dir / "index", index)
                await self._write(private, "read-tree", "--reset", "--no-recurse-submodules", parent)
            for paths, how in ((dropped, ["--force-remove"]), (kept, ["--add", "--remove", "--replace"])):
                if paths:
                    await self._write(private, "update-index", *how, "-z", "--stdin", paths=sorted(paths))
            done = await self.workspace.run(
                ["git", "-c", "core.quotePath=false", "commit", "--file=-"],
                private,
                stdin=message.encode(errors="replace"),
                seconds=seconds,
            )
        finally:
            for leftover in (index, index.with_suffix(".lock")):
                leftover.unlink(missing_ok=True)
            # A cancel or a timeout may come once the commit is made, during a post-commit hook.
            if made := await self.head() != parent:
                await self._catch_up(parent)
        if not made:
            why = f"was stopped after {seconds:g} s" if done.code is None else "failed"
            raise ToolError(f"git commit {why}. Nothing was committed or staged.\n{_said(done)}")
        return _said(done)

    async def _catch_up(self, parent: str) -> None:
        """Give the user's index what was committed, which hooks may have changed or added to."""
        listed = ["diff-tree", "-r", "--no-renames", parent] if parent else ["ls-tree", "-r", "--full-tree"]
        names = os.fsdecode(await self._read(*listed, "HEAD", "--name-only", "-z")).split("\0")[:-1]
        if paths := [f":(top,literal){name}" for name in names]:
            try:
                await self._write(
                    self.environ, "reset", "-q", "--pathspec-from-file=-", "--pathspec-file-nul", paths=paths
                )
            except ToolError as error:
                raise ToolError(
                    f"The commit was made, but the index lags. Run git reset on its files. {error}"
                ) from None

    async def _read(self, *arguments: str) -> bytes:
        found = await self.workspace.run(["git", "-c", "core.quotePath=false", *arguments], self.inert)
        return _checked(found, arguments[0])

    async def _write(self, environ: Mapping[str, str], *arguments: str, paths: Sequence[str] = ()) -> None:
        stdin = b"".join(os.fsencode(path) + b"\0" for path in paths)
        _checked(await self.workspace.run(["git", *arguments], environ, stdin=stdin), arguments[0])


def without_headers(patch: str) -> str:
    """A screen would take the lines that name each file for a removed and an added one."""
    return re.sub(r"(?m)^(?:index .*\n)?--- .*\n\+\+\+ .*\n(?=@@)", "", patch)


def _checked(finished: Finished, command: str) -> bytes:
    if finished.code != 0:
        raise ToolError(f"git {command} {'took too long' if finished.code is None else 'failed'}.\n{_said(finished)}")
    return finished.output


def _said(finished: Finished) -> str:
    """Hooks write to standard error, before git's own summary."""
    streams = (finished.errors[-_SAID_CHARACTERS:], finished.output[:_SAID_CHARACTERS])
    return "\n".join(printable(readable(stream)).rstrip() for stream in streams if stream)
