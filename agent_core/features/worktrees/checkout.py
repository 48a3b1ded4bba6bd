"""Runs git for worktrees, in a way that leaves the user's index, stash and branch alone, and stores no secret."""

import asyncio
import os
import shutil
import tempfile
import time
from collections.abc import AsyncIterator, Collection, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from jace.agent_core.errors import ToolError
from jace.agent_core.secrets.commits import file_leaks
from jace.agent_core.secrets.files import is_secret_path
from jace.agent_core.secrets.secrets import Secrets
from jace.agent_core.text import one_line
from jace.agent_core.text.decoding import readable
from jace.agent_core.workspace.git import Repository, path_list, run_git, without_headers
from jace.agent_core.workspace.workspace import Finished, Workspace

_SECONDS = 600
_LARGE_INDEX = 1_000_000
"""In bytes, which is some 10,000 files."""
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
    "merge.autoStash=false",
    "merge.conflictStyle=merge",
    "rerere.enabled=false",
    "submodule.recurse=false",
)


class Capture(NamedTuple):
    """A commit of the files as they are now, on no branch."""

    commit: str
    withheld: list[str]
    """The files whose present content is kept out: the commit has them as its parent does."""


class Checkout(Struct):
    """The user's working tree, or a worktree. Git runs outside the sandbox, and starts no program of the repository."""

    top: Path
    git_dir: Path
    """The git folder. It is given outright, since an agent could point a worktree's `.git` file anywhere."""
    environ: Mapping[str, str]
    secrets: Secrets
    without: Sequence[Path] = ()
    """Folders that no commit takes."""
    inert: Mapping[str, str] | None = None
    """Variables that turn off the repository's programs, per checkout, as settings differ by branch and worktree."""
    _filters_off: set[str] | None = None

    async def git(
        self,
        *arguments: str,
        settings: Sequence[str] = (),
        fine: Sequence[int] = (0,),
        paths: Iterable[str] = (),
        **variables: str,
    ) -> str:
        """Run git and return its output. An exit code that is not `fine` raises `ToolError`. `paths` go to stdin."""
        done = await self._run(arguments, settings, paths, variables)
        if done.code not in fine:
            said = one_line((done.errors or done.output).decode(errors="replace"), 600)
            raise ToolError(
                "git {command} took too long. {said}" if done.code is None else "git {command} failed. {said}",
                command=arguments[0],
                said=said,
            )
        return os.fsdecode(done.output).removesuffix("\n")

    async def names(self, command: str, *arguments: str) -> list[str]:
        return (await self.git(command, "-z", *arguments)).split("\0")[:-1]

    async def content(self, commit: str, path: str) -> bytes | None:
        """A file of a commit, as it would be checked out."""
        done = await self._run(["cat-file", "--filters", f"{commit}:{path}"])
        return done.output if commit and done.code == 0 else None

    async def find(self, revision: str) -> str:
        """The id of a revision, or empty if there is no such thing."""
        return await self.git("rev-parse", "-q", "--verify", revision, fine=(0, 1))

    async def withheld(self, parent: str, also: Collection[str] = ()) -> list[str]:
        """The files that would bring a secret into a commit after `parent`, and those of `also`."""
        async with self._index_copy() as index:
            return await self._withheld(parent, also, index)

    async def capture(self, parent: str, message: str, private: Collection[str] = ()) -> Capture:
        """Commit the files as they are now, untracked ones too, on no branch. Gives `parent` if they are the same.

        Files with a secret, and the `private` ones, stay in it as they are in `parent`.
        """
        async with self._index_copy() as index:
            withheld = await self._withheld(parent, private, index)
            # What git cannot add, such as a nested repository with no commit, must not stop the rest.
            await self._stage(parent, withheld, index, careful=False)
            tree = await self.git("write-tree", GIT_INDEX_FILE=index)
        if parent and tree == await self.find(f"{parent}^{{tree}}"):
            return Capture(parent, withheld)
        parents = ["-p", parent] if parent else []
        return Capture(await self.git("commit-tree", "--no-gpg-sign", "-m", message, *parents, tree), withheld)

    async def commit(self, message: str, private: Collection[str]) -> list[str]:
        """Commit what `capture` would, and return what is withheld. Never for the user's own working tree."""
        await self._unhide(index := str(self.git_dir / "index"))
        await self._stage("HEAD", withheld := await self._withheld("HEAD", private, index), index, careful=True)
        await self.hide(withheld)
        await self.commit_staged(message)
        return withheld

    async def commit_staged(self, message: str) -> None:
        """Commit what is staged. This also concludes a merge."""
        if await self.git("diff-index", "--cached", "--name-only", "HEAD") or await self.find("MERGE_HEAD"):
            await self.git("commit", "-q", "--no-gpg-sign", "--allow-empty", "-m", message)

    async def hide(self, paths: Collection[str]) -> None:
        """Have git overlook the changes to tracked files, which `git merge` would otherwise save as objects."""
        if paths and (tracked := set(paths) & set(await self.names("ls-files"))):
            await self.git("update-index", "--assume-unchanged", "-z", "--stdin", paths=tracked)

    async def settle(self) -> None:
        """Refresh a large index, if it is new. Till then, git reads every file of its last second in each command."""
        with suppress(OSError):
            index = (self.git_dir / "index").stat()
            if index.st_size > _LARGE_INDEX:
                await asyncio.sleep(min(1.02, int(index.st_mtime) + 1.02 - time.time()))
                await self.git("update-index", "-q", "--unmerged", "--refresh", fine=(0, 1, 128))

    async def merge_text(self, base: bytes, ours: bytes, theirs: bytes, scratch: Path) -> tuple[bytes, bool]:
        """Merge two sides' changes to a text, and say whether none conflicted. Where they do, `theirs` is taken."""
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            files = [Path(folder, name) for name in ("ours", "base", "theirs")]
            for file, content in zip(files, (ours, base, theirs), strict=True):
                await asyncio.to_thread(file.write_bytes, content)
            clean = (await self._run(["merge-file", "-p", *map(str, files)])).code == 0
            if (await self._run(["merge-file", "--theirs", *map(str, files)])).code != 0:
                return theirs, False
            return await asyncio.to_thread(files[0].read_bytes), clean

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

    async def _run(
        self,
        arguments: Sequence[str],
        settings: Sequence[str] = (),
        paths: Iterable[str] = (),
        variables: Mapping[str, str] | None = None,
    ) -> Finished:
        workspace = Workspace(self.top)
        places = {"GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": str(self.top)}
        if self.inert is None:
            self.inert = (await Repository.open(workspace, {**self.environ, **places})).inert
        options = [word for setting in (*_SETTINGS, *settings) for word in ("-c", setting)]
        environ = {**self.inert, **places, **_AUTHOR, **(variables or {})}
        return await run_git(workspace, [*options, *arguments], environ, stdin=path_list(paths), seconds=_SECONDS)

    @asynccontextmanager
    async def _index_copy(self) -> AsyncIterator[str]:
        """Copy the index for a while. It knows which files are unchanged, and which are tracked although ignored."""
        index = self.git_dir / f"jace-index-{os.urandom(4).hex()}"
        try:
            if (self.git_dir / "index").exists():
                await asyncio.to_thread(shutil.copy2, self.git_dir / "index", index)
                await self._unhide(str(index))
            yield str(index)
        finally:
            for leftover in (index, index.with_suffix(".lock")):
                leftover.unlink(missing_ok=True)

    async def _unhide(self, index: str) -> None:
        """Have git see the edits that it was told to overlook, since they are edits all the same."""
        rows = [row for row in await self.names("ls-files", "-v") if row[0] in "hsS"]
        paths = await asyncio.to_thread(lambda: [row[2:] for row in rows if os.path.lexists(self.top / row[2:])])
        for flag in ("--no-assume-unchanged", "--no-skip-worktree") if paths else ():
            await self.git("update-index", flag, "-z", "--stdin", paths=paths, GIT_INDEX_FILE=index)

    async def _stage(self, parent: str, withheld: Sequence[str], index: str, careful: bool) -> None:
        from_input = ("--pathspec-from-file=-", "--pathspec-file-nul")
        left_out = [f":(literal,exclude){path}" for path in withheld]
        options, fine = (["-A"], (0,)) if careful else (["-A", "--ignore-errors"], (0, 1))
        if careful and withheld:
            # Git fails on an ignored path, even one that it is told to leave out.
            ignored = await self.git("check-ignore", "-z", "--stdin", paths=withheld, fine=(0, 1))
            left_out = [f":(literal,exclude){path}" for path in withheld if path not in ignored.split("\0")]
        await self.git("add", *options, *from_input, paths=[*self._scope, *left_out], fine=fine, GIT_INDEX_FILE=index)
        if withheld and parent:
            literal = [f":(literal){path}" for path in withheld]
            await self.git("reset", "-q", parent, *from_input, paths=literal, GIT_INDEX_FILE=index)
        elif withheld:
            await self.git("update-index", "--force-remove", "-z", "--stdin", paths=withheld, GIT_INDEX_FILE=index)

    @property
    def _scope(self) -> list[str]:
        own = (f":(literal,exclude){path}" for path in self.without if self.top in path.parents)
        # Running the tests writes bytecode, which is nobody's work even where git does not ignore it.
        return [".", ":(glob,exclude)**/__pycache__/*.pyc*", *own]

    async def _withheld(self, parent: str, also: Collection[str], index: str) -> list[str]:
        listings = [["ls-files", "--others", "--modified", "--exclude-standard"]]
        listings.append(["diff-index", "--cached", "--name-only", parent] if parent else ["ls-files"])
        changed: set[str] = set()
        for command, *options in listings:
            changed.update(
                (await self.git(command, "-z", *options, "--", *self._scope, GIT_INDEX_FILE=index)).split("\0")
            )
        paths = sorted(changed - {"", *also})
        found = {*also, *await self._unfiltered(paths)}
        for path in await asyncio.to_thread(self._holding_secrets, paths) if paths else ():
            old = None if is_secret_path(self.top / path) else await self.content(parent, path)
            if old is None or await asyncio.to_thread(self._adds_secret, path, old):
                found.add(path)
        return sorted(found)

    def _holding_secrets(self, paths: Sequence[str]) -> list[str]:
        self.secrets.search([self.top])
        files = {path: file for path in paths if (file := self.top / path).is_file() and not file.is_symlink()}
        return [path for path, file in files.items() if is_secret_path(file) or file_leaks(file, self.secrets)]

    def _adds_secret(self, path: str, old: bytes) -> bool:
        """Whether a file holds a secret that the repository does not have already."""
        known = set(old.splitlines())
        added = [line for line in (self.top / path).read_bytes().splitlines() if line not in known]
        return self.secrets.held_in(b"\n".join(added).decode(errors="replace"))

    async def _unfiltered(self, paths: Sequence[str]) -> list[str]:
        """The paths whose git filter is turned off. It may be what encrypts them, as git-crypt's does."""
        if paths and self._filters_off is None:
            rows = await self.git("config", "--get-regexp", r"^filter\..*\.clean$", fine=(0, 1))
            commands = {key: command for key, _, command in (row.partition(" ") for row in rows.splitlines())}
            self._filters_off = {key for key, command in commands.items() if not command}
        if not (paths and self._filters_off):
            return []
        words = (await self.git("check-attr", "-z", "--stdin", "filter", paths=paths)).split("\0")
        filters = zip(words[::3], words[2::3], strict=False)
        off = [path for path, name in filters if f"filter.{name}.clean" in self._filters_off]
        return await asyncio.to_thread(lambda: [path for path in off if (self.top / path).is_file()])
