"""The state of a folder's files, by content: what git has, and a digest of each file that differs from that."""

import asyncio
import hashlib
import os
import stat
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from jace.agent_core.errors import ToolError
from jace.agent_core.events.changes import blob_id
from jace.agent_core.workspace.git import Repository
from jace.agent_core.workspace.walk import GENERATED, stop_on_exit, walk
from jace.agent_core.workspace.workspace import Workspace

if TYPE_CHECKING:
    from jace.agent_core.features.checks.touched import Touched

_FILE_BYTES, _ALL_BYTES = 2_000_000, 32_000_000
"""How much is read and kept of files that git lacks. Past that, a file is known by its size and times alone."""
_SETTLED_NS = 2_000_000_000
"""A file that is younger may change again with no change of its times."""
_WATCH_FROM = 100
"""With fewer files, git is quick enough."""
_Listing = tuple[dict[str, str], list[str]]
"""The versions in git's index, and the paths that must be looked at. Those of folders end with a slash."""
_SUBMODULE = "160000"
LINK, PROGRAM = "120000", "100755"


class FileState(Struct, frozen=True):
    versions: dict[str, str]
    """By path, each file's mode and id, as git writes them."""
    kept: dict[str, bytes]
    """By version, the bytes of the files that git lacks, and of those that were fetched from it."""
    digest: str
    taken: int
    """When, in nanoseconds."""
    installs: int = 0
    """How many commands had changed the installed packages by then. That makes it another state too."""

    def changed_since(self, earlier: "FileState") -> list[str]:
        if self.versions == earlier.versions:
            return []
        return sorted({path for path, _ in self.versions.items() ^ earlier.versions.items()})


class _Read(Struct, frozen=True):
    stamp: tuple[int, ...]
    version: str
    data: bytes | None


class FileStates:
    """Takes the states of one folder. Ignored files are no part of them, except those that an agent has written."""

    def __init__(self, workspace: Workspace, environ: Mapping[str, str], markers: Path | None = None) -> None:
        """With `markers`, a folder of Jace's own, a large project is watched for changes."""
        self.written: set[str] = set()
        self.installs = 0
        self._workspace, self._environ, self._markers = workspace, environ, markers
        self._repository: Repository | None = None
        self._read: dict[str, _Read] = {}
        self._lock = asyncio.Lock()
        self._listed: _Listing = {}, []
        self._touched: Touched | None = None
        self._last: tuple[dict[str, str], str] = {}, ""
        """The versions and the digest of the newest state."""

    async def take(self) -> FileState:
        async with self._lock:
            taken = time.time_ns()
            versions, loose = await self._list()
            with stop_on_exit() as stop:

                def inside(folder: str) -> Iterable[str]:
                    found = walk(self._root, self._root / folder, stop, lambda path: Path(path).name not in GENERATED)
                    return (folder + "/".join(parts) for parts in found)

                def work() -> FileState:
                    files = [each for path in loose for each in (inside(path) if path[-1:] in "/" else [path])]
                    return self._state(dict(versions), [*files, *self.written], taken)

                return await asyncio.to_thread(work)

    @property
    def will_watch(self) -> bool:
        """Whether the next `take` begins to watch the folder, which makes that one slow and the later ones quick."""
        return bool(self._markers) and not self._touched and len(self._listed[0]) >= _WATCH_FROM

    async def close(self) -> None:
        """Stop watching. A later `take` begins again."""
        if self._touched:
            await asyncio.to_thread(self._touched.close)

    async def _list(self) -> _Listing:
        """What git says of the files. Where it is known which were touched, it is asked only about new ones."""
        versions, loose = self._listed
        if self._markers and self.will_watch:
            from jace.agent_core.features.checks.touched import Touched

            self._touched = Touched(self._root, self._markers)
        touched = await asyncio.to_thread(self._touched.paths, versions) if self._touched else {""}
        if "" in touched or "" in loose:
            listed = await self._ask_git("-zvsmo")
            self._listed = listed if listed and any(listed) else ({}, [""])
        elif touched:
            # Submodules, and other repositories within, are walked each time.
            walked = tuple(path for path in loose if path.endswith("/"))
            fresh = [path for path in touched - set(loose) if not path.startswith(walked)]
            unknown = [
                f":(literal){path}" for path in fresh if path not in versions and os.path.lexists(self._root / path)
            ]
            listed = await self._ask_git("-zvso", *unknown) if unknown else ({}, [])
            known = [path for path in fresh if path in versions]
            self._listed = (versions, [*loose, *known, *listed[0], *listed[1]]) if listed else ({}, [""])
        if self._touched and touched:
            await asyncio.to_thread(self._touched.seen, touched, self._listed[0])
        return self._listed

    async def _ask_git(self, shown: str, *paths: str) -> _Listing | None:
        with suppress(ToolError):
            if any(os.path.lexists(each / ".git") for each in (self._root, *self._root.parents)):
                self._repository = self._repository or await Repository.open(self._workspace, self._environ)
                options = [shown, "--exclude-standard", *(f"--exclude={name}" for name in GENERATED)]
                return await asyncio.to_thread(_parse, await self._repository.read("ls-files", *options, "--", *paths))
        return None

    def watch(self, path: str, earlier: FileState | None) -> None:
        """Make a file part of every later state. If an earlier one left it out as ignored, it joins that too."""
        self.written.add(path)
        if earlier is None or path in earlier.versions:
            return
        if (read := self._look(path, _FILE_BYTES)) and max(read.stamp[:2]) < earlier.taken:
            earlier.versions[path] = read.version
            earlier.kept.update({} if read.data is None else {read.version: read.data})

    async def fetch(self, state: FileState, paths: Iterable[str]) -> None:
        """Get ready for `content` of many files, for which it would otherwise start git once each."""
        versions = {state.versions[path] for path in paths if path in state.versions} - state.kept.keys()
        ids = {version: version.split()[1] for version in versions if version.count(" ") == 1}
        if self._repository and len(ids) > 1:
            blobs = await self._repository.blobs(ids.values())
            state.kept.update({version: blobs[each] for version, each in ids.items() if each in blobs})

    async def content(self, state: FileState, path: str) -> bytes | None:
        """A file's bytes in that state, or `None` if it was not there. Raises `ToolError` if they were not kept."""
        if (version := state.versions.get(path)) is None or version in state.kept:
            return state.kept.get(version or "")
        if self._repository is None or version.count(" ") > 1:
            raise ToolError("{path} was too large to keep.", path=path)
        return await self._repository.blob(version.split()[1])

    @property
    def _root(self) -> Path:
        return self._workspace.root

    def _state(self, versions: dict[str, str], loose: list[str], taken: int) -> FileState:
        found, room = {}, _ALL_BYTES
        for path in dict.fromkeys(loose):
            versions.pop(path, None)
            if read := self._look(path, min(room, _FILE_BYTES)):
                found[path], versions[path] = read, read.version
                room -= len(read.data or b"")
        self._read = {path: read for path, read in found.items() if max(read.stamp[:2]) < taken - _SETTLED_NS}
        if versions != self._last[0] or not self._last[1]:
            listing = "\0".join(f"{path}\0{versions[path]}" for path in sorted(versions))
            self._last = dict(versions), hashlib.sha256(os.fsencode(listing)).hexdigest()[:20]
        kept = {read.version: read.data for read in found.values() if read.data is not None}
        digest = f"{self._last[1]}+{self.installs}" if self.installs else self._last[1]
        return FileState(versions, kept, digest, taken, self.installs)

    def _look(self, path: str, most: int) -> _Read | None:
        file = self._root / path
        try:
            status = file.lstat()
        except OSError:
            return None
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            return None
        stamp = (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino)
        if (known := self._read.get(path)) and known.stamp == stamp:
            return known
        mode = LINK if stat.S_ISLNK(status.st_mode) else PROGRAM if status.st_mode & stat.S_IXUSR else "100644"
        with suppress(OSError):
            if status.st_size <= most:
                data = os.fsencode(file.readlink()) if mode == LINK else file.read_bytes()
                return _Read(stamp, f"{mode} {blob_id(data)}", data)
        return _Read(stamp, f"{mode} {stamp}", None)


def _parse(listed: bytes) -> _Listing:
    versions, loose = {}, []
    for row in os.fsdecode(listed).split("\0")[:-1]:
        if row[0] == "?":
            loose.append(row[2:])
            continue
        head, _, path = row.partition("\t")
        if head.startswith(_SUBMODULE, 2):
            loose.append(f"{path}/")
        elif row[0] == "H":
            versions[path] = head[2:-2]
        else:  # It is modified or unmerged, or git was told not to look at it.
            loose.append(path)
    return versions, loose
