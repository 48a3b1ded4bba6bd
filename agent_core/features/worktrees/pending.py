"""A merge that is in the user's files and not final yet, with all that is needed to take it back, also after a kill."""

import asyncio
import contextlib
import hashlib
import os
import shutil
import stat
import time
from collections.abc import AsyncIterator, Awaitable, Mapping
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from jace.agent_core.events.data import Data
from jace.agent_core.features.worktrees.checkout import Checkout
from jace.agent_core.settings.atomic import make_private_folder, move_over, remove_file
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.state_file import StateFile
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message, tr

T = TypeVar("T")
_DRAFT = ".jace-merge.tmp"
_WAIT_SECONDS = 0.05


class File(Struct, frozen=True):
    """A file's or link's mode and content."""

    mode: int
    content: bytes
    """The file's bytes or, for a link, its target."""

    @staticmethod
    def at(path: Path) -> "File | None":
        """Read the file or link at a path, or return `None` if neither is there."""
        if path.is_symlink():
            return File(stat.S_IFLNK, os.fsencode(path.readlink()))
        return File(path.stat().st_mode, path.read_bytes()) if path.is_file() else None

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    def put(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        (draft := path.with_name(_DRAFT)).unlink(missing_ok=True)
        if self.is_link:
            draft.symlink_to(os.fsdecode(self.content))
        else:
            draft.touch(0o600)
            draft.write_bytes(self.content)
            draft.chmod(stat.S_IMODE(self.mode))
            # Python's bytecode cache, among others, takes a file of the same size and second for unchanged.
            if path.is_file() and (second := int(path.stat().st_mtime) + 1) > time.time():
                os.utime(draft, (second, second))
        move_over(draft, path)


class _Record(Data, frozen=True, kw_only=True):
    worktree: str
    head: str
    """The user's commit at the time."""
    paths: list[str]
    """The paths, from the repository's top. The files `N.before` and `N.after` belong to the path at N."""


class PendingMerge:
    """The merge that is not final yet. A repository has one at a time. Hold `lock` to use it."""

    def __init__(self, config: Config) -> None:
        key = hashlib.sha256(os.fsencode(config.stored_as(config.project))).hexdigest()[:16]
        self._root = config.root
        self._folder = config.folder("worktrees") / "merging" / key
        self._record = StateFile(self._folder / "merge.json")

    @property
    def exists(self) -> bool:
        return self._record.path.exists()

    @contextlib.asynccontextmanager
    async def lock(self, wait: bool = True) -> AsyncIterator[bool]:
        """Take the lock, and yield whether that worked. The system frees the lock of a process that was killed."""
        from filelock import FileLock, Timeout

        make_private_folder(self._folder.parent)
        lock = FileLock(self._folder.with_suffix(".lock"), thread_local=False)
        try:
            while True:
                with contextlib.suppress(Timeout):
                    lock.acquire(blocking=False)
                if lock.is_locked or not wait:
                    break
                await asyncio.sleep(_WAIT_SECONDS)
            yield lock.is_locked
        finally:
            lock.release()

    def write(self, top: Path, worktree: str, head: str, files: Mapping[str, File | None]) -> None:
        """Put files into the user's tree, or delete them, once what they replace is saved. Call it in a thread."""
        self.forget()
        make_private_folder(self._folder)
        for number, (path, after) in enumerate(files.items()):
            for side, file in (("before", File.at(top / path)), ("after", after)):
                if file:
                    file.put(self._folder / f"{number}.{side}")
        with self._record.edit() as data:
            data.update(msgspec.to_builtins(_Record(worktree=worktree, head=head, paths=list(files))))
        self._apply(top, files)

    def forget(self) -> None:
        """Make the merge final."""
        self._record.path.unlink(missing_ok=True)
        shutil.rmtree(self._folder, ignore_errors=True)

    async def take_back(self, main: Checkout) -> Message:
        """Restore the files, keeping what has changed in them since. Returns what the user should know of that."""
        files: dict[str, File | None] = {}
        clashes: dict[str, File] = {}
        for number, path in enumerate(self._read().paths):
            places = (self._folder / f"{number}.before", self._folder / f"{number}.after", main.top / path)
            before, after, now = [await asyncio.to_thread(File.at, place) for place in places]
            with contextlib.suppress(OSError):
                (main.top / path).with_name(_DRAFT).unlink()
            if now == before or (now and not after):
                continue
            files[path] = before
            if now and after and now.content != after.content:
                clean = False
                if before and not (before.is_link or after.is_link or now.is_link):
                    content, clean = await main.merge_text(after.content, now.content, before.content, self._folder)
                    files[path] = File(before.mode, content)
                if not clean:
                    clashes[path] = now
        aside = self._folder.parent / f"changed-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
        await asyncio.to_thread(self._apply, aside, clashes)
        await asyncio.to_thread(self._apply, main.top, files)
        await asyncio.to_thread(self.forget)
        if not clashes:
            return Message("")
        return Message(
            "Merged lines were changed again in {paths}; those versions are in {aside}.",
            paths=one_line(", ".join(clashes), 300),
            aside=aside,
        )

    async def recover(self, main: Checkout) -> str:
        """Take back the merge of a Jace that was killed. Returns what to tell the user, if there was one."""
        if not self.exists:
            return ""
        record = self._read()
        again = tr("/worktree merge {name} merges it again.", name=record.worktree)
        if record.head != await main.find("HEAD"):
            self._record.path.rename(self._folder / "paths.json")
            aside = self._folder.rename(self._folder.with_name(f"unfinished-{os.urandom(4).hex()}"))
            return tr(
                "Jace was killed while it merged the worktree {name}. You have committed or changed branch since, so "
                "your files stay as they are, and may hold unchecked changes: {paths}. The old ones are in {aside}. "
                "{again}",
                name=record.worktree,
                paths=one_line(", ".join(record.paths), 300),
                aside=aside,
                again=again,
            )
        fact = tr(
            "Jace was killed while it merged the worktree {name}, so the merge was taken back.", name=record.worktree
        )
        return Message.joined(" ", [fact, await self.take_back(main), again]).local

    def _read(self) -> _Record:
        return self._record.shaped(self._record.read(), _Record)

    def _apply(self, top: Path, files: Mapping[str, File | None]) -> None:
        """Write and delete the files. Deletions come first, since a file may give way to a folder."""
        for path in (top / path for path, file in files.items() if not file):
            remove_file(path)
            with contextlib.suppress(OSError):
                for folder in path.parents:
                    if self._root in folder.parents:
                        folder.rmdir()
        for name, file in files.items():
            if file:
                file.put(top / name)


async def uncancelled(work: Awaitable[T]) -> T:
    """Await work that must not be left half done. A cancel takes effect once it has ended."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    finally:
        await asyncio.wait([task])
