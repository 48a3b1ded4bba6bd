"""Confines programs with bubblewrap: they write only in the project, reach no network and see none of Jace's keys."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from jace.agent_core.errors import SettingsError
from jace.agent_core.settings.config import Config
from jace.agent_core.workspace.programs import find_program

_TMP, _RUN = Path("/tmp"), Path("/run")
# Without --die-with-parent, what a command leaves running goes on as a job. The keeper still ends it.
_ISOLATION = ("--unshare-all", "--new-session", "--cap-drop", "ALL", "--setenv", "TMPDIR", str(_TMP))
_SYSTEM = {Path("/"): ("--ro-bind", "/"), Path("/dev"): ("--dev",), Path("/proc"): ("--proc",), _RUN: ("--tmpfs",)}


def unavailable(why: str) -> SettingsError:
    return SettingsError(f"The sandbox cannot work here: {why} Jace runs nothing without it while --sandbox is on.")


class Sandbox:
    def __init__(self, config: Config) -> None:
        """Set up the sandbox. Raises `SettingsError` where there is no bubblewrap."""
        if sys.platform != "linux":
            raise unavailable("it needs Linux and bubblewrap.")
        program = find_program("bwrap", config.origin.environ, outside=config.root)
        if not program:
            raise unavailable("bubblewrap (bwrap) is not on the PATH. Install it, as with: apt install bubblewrap.")
        self.added: Sequence[Path] = ()
        """Folders that are writable besides the project."""
        self.proven = False
        """Whether a trial has shown that it works on this system."""
        self._program = program
        home = config.origin.user_home
        self._hidden = [config.home, config.folder("state"), config.file, home / ".env"]
        # These stay readable even when they lie under /tmp or /run. NixOS keeps its programs in the last.
        own = (Path(sys.prefix), Path(sys.base_prefix), Path(__file__).parent, Path(__file__).resolve().parent)
        self._needed = [home, *own, _RUN / "current-system"]
        self._tmp = tempfile.TemporaryDirectory(prefix="jace-sandbox-", ignore_cleanup_errors=True)

    @property
    def tmp(self) -> Path:
        """The folder that programs in the sandbox have as /tmp."""
        return Path(self._tmp.name)

    def seen_inside(self, path: Path) -> Path:
        """The name by which those programs know a file below `tmp`."""
        return _TMP / path.relative_to(self.tmp)

    def wrap(self, argv: Sequence[str], root: Path, folder: Path | None = None) -> list[str]:
        # A command could swap an added folder for a link to somewhere else.
        writable = [root, *(path for path in self.added if os.path.realpath(path) == str(path))]
        mounts: dict[Path, tuple[str, ...]] = {**_SYSTEM, _TMP: ("--bind", self._tmp.name)}
        for path in self._needed:
            if path.exists() and _replaced(path) and not _inside(path, writable):
                mounts.setdefault(path, ("--ro-bind", str(path)))
        # A read-only mount does not stop a connection to a socket, behind which a daemon would act unconfined.
        sockets = [path for path in _listening_sockets() if not _replaced(path) and not _inside(path, writable)]
        for path in map(Path, map(os.path.realpath, [*self._hidden, *sockets])):
            if os.path.exists(path):  # noqa: PTH110  (Path.exists raises where a folder cannot be searched)
                mounts[path] = ("--tmpfs",) if path.is_dir() else ("--dev-bind", os.devnull)
        mounts |= {path: ("--bind-try", str(path)) for path in writable}
        for top in writable:
            mounts |= _git_mounts(top / ".git", writable)
        # Outer folders first, so that the rule for an inner one wins.
        options = [word for path in sorted(mounts) for word in (*mounts[path], str(path))]
        options += [word for path, how in mounts.items() if how == ("--tmpfs",) for word in ("--remount-ro", str(path))]
        return [self._program, *_ISOLATION, *options, "--chdir", str(folder or root), "--", *argv]

    def close(self) -> None:
        self._tmp.cleanup()


def _git_mounts(git: Path, writable: Sequence[Path]) -> dict[Path, tuple[str, ...]]:
    """Read-only mounts for what names programs that git later runs unconfined. A mount cannot be renamed either."""
    kept = [git / "hooks", git / "config", *git.glob("modules/*/hooks"), *git.glob("modules/*/config")]
    ways = {git: "--bind" if git.is_dir() else "--ro-bind"} | dict.fromkeys(kept, "--ro-bind")
    real = {path.resolve(): way for path, way in ways.items() if path.exists()}
    return {path: (way, str(path)) for path, way in real.items() if _inside(path, writable)}


def _inside(path: Path, folders: Sequence[Path]) -> bool:
    return any(map(path.is_relative_to, folders))


def _replaced(path: Path) -> bool:
    return _inside(path, (_TMP, _RUN, Path("/dev")))


def _listening_sockets() -> Iterator[Path]:
    with contextlib.suppress(OSError):
        table = os.fsdecode(Path("/proc/net/unix").read_bytes())
        for name in {line[line.index(" /") + 1 :] for line in table.splitlines() if " /" in line}:
            with contextlib.suppress(OSError):
                if Path(name).is_socket():
                    yield Path(name).resolve()
