"""The bare repository that holds snapshots. It has no index and no work tree, so git never sees the project."""

import contextlib
import importlib
import os
import stat
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from jace.agent_core.errors import JaceError
from jace.agent_core.settings.atomic import remove_file
from jace.agent_core.workspace.programs import find_program
from jace.agent_core.workspace.walk import remove_folder

if TYPE_CHECKING:
    from git import Git

File = tuple[str, int, bytes | None]
"""A path, its mode and its bytes. Without bytes, the path is removed."""

_NO_GIT_AT_IMPORT = {"GIT_PYTHON_GIT_EXECUTABLE": os.devnull, "GIT_PYTHON_REFRESH": "quiet"}
"""As it is imported, GitPython would run the first git on the PATH, and fail if the user's settings are broken."""
_IMPORTING = threading.Lock()
_OPTIONS = ("core.compression=1", "core.ignoreCase=false", "core.protectNTFS=false", "core.protectHFS=false")


class NoGit(JaceError):
    """The git program is not installed."""


class GitFailed(JaceError):
    """The git program ran, and reported an error."""


class _Launch(Struct, frozen=True):
    """How git is started for a bare repository, so that it ignores the user's git settings and `GIT_*` variables."""

    program: str
    words: list[str]
    variables: dict[str, str]
    cwd: Path


class SideGit:
    """The snapshots' repository. Callers that write hold the store's lock."""

    def __init__(self, folder: Path, project: Path) -> None:
        self.folder = folder
        self._project = project
        self._reader: Git | None = None

    def head(self, name: str) -> str:
        """The commit of a branch. Empty if there is none, or it is damaged."""
        with contextlib.suppress(GitFailed):
            if self._branch(name).exists():
                return self._run("rev-parse", "--verify", f"refs/heads/{name}^{{commit}}").strip()
        return ""

    def point(self, name: str, commit: str) -> None:
        """Move a branch to a commit."""
        self.drop(name)
        self._run("update-ref", f"refs/heads/{name}", commit)

    def drop(self, name: str) -> None:
        """Delete a branch's file, since git refuses to touch one that a crash left empty or locked."""
        for file in (name, f"{name}.lock"):
            self._branch(file).unlink(missing_ok=True)

    def commit(self, branch: str, message: str, base: str, files: Iterable[File], onto: str) -> tuple[str, str]:
        """Commit the tree `base` with these changes, after the commit `onto`. Returns the new commit and tree."""
        self._create()
        self._branch(f"{branch}.lock").unlink(missing_ok=True)
        title = message.encode(errors="replace")

        def feed(write: Callable[[bytes], object]) -> None:
            write(f"commit refs/heads/{branch}\nmark :1\ncommitter Jace <> {int(time.time())} +0000\n".encode())
            write(b"data %d\n%s\n" % (len(title), title))
            write(f"from {onto}\ndeleteall\n".encode() if onto else b"")
            write(f'M 040000 {base} ""\n'.encode() if base else b"")
            for path, mode, data in files:
                if data is None:
                    write(b"D %s\n" % _quoted(path))
                else:
                    kind = 0o120000 if stat.S_ISLNK(mode) else 0o100755 if mode & stat.S_IXUSR else 0o100644
                    write(b"M %o inline %s\ndata %d\n%s\n" % (kind, _quoted(path), len(data), data))
            write(b'ls ""\n\nget-mark :1\ndone\n')

        words = self._run("fast-import", "--quiet", "--done", "--force", "--depth=0", feed=feed).split()
        return words[-1], words[2] if words[0] == "040000" else ""

    def read(self, blob: str) -> bytes | None:
        with contextlib.suppress(ValueError):
            if self.folder.is_dir():
                self._reader = self._reader or _open_reader(self._launch())
                return self._reader.get_object_data(blob)[3]
        return None

    def close(self) -> None:
        """End the process that GitPython keeps for `read`. It starts again when needed."""
        if self._reader:
            self._reader.clear_cache()
        self._reader = None

    def collect(self, repack: bool) -> None:
        """Free what no branch holds. What lies in packs is freed only by a repack, which is slow."""
        if self.folder.is_dir():
            if repack:
                self._run("repack", "-a", "-d", "-q", "-n", "--window=0", "--no-write-bitmap-index")
            self._run("prune", "--expire=now")

    def sweep(self) -> None:
        """Remove what a snapshot that was cut short left behind."""
        for pattern in ("fast_import_crash_*", "objects/pack/tmp_*", "objects/pack/.tmp-*", "objects/pack/*.keep"):
            for leftover in self.folder.glob(pattern):
                remove_file(leftover)

    def _branch(self, name: str) -> Path:
        return self.folder / "refs/heads" / name

    def _create(self) -> None:
        if not self.folder.is_dir():
            draft = SideGit(self.folder.with_suffix(".new"), self._project)
            remove_folder(draft.folder)
            draft._run("init", "--bare", "--quiet", "--template=")
            draft.folder.rename(self.folder)

    def _run(self, *arguments: str, feed: Callable[[Callable[[bytes], object]], None] = lambda _: None) -> str:
        """Run git by itself, since GitPython takes longer to import than most snapshots take."""
        launch = self._launch()
        process: Any = subprocess.Popen(
            [*launch.words, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=launch.cwd,
            env=os.environ | launch.variables,
            start_new_session=True,  # So that Ctrl+C in the terminal does not cut a snapshot short.
        )
        try:
            with contextlib.suppress(BrokenPipeError):
                feed(process.stdin.write)
            output, errors = process.communicate()
        finally:
            process.kill()
            process.wait()
            for pipe in (process.stdin, process.stdout, process.stderr):
                with contextlib.suppress(OSError):
                    pipe.close()
        if process.returncode:
            _check_that_it_runs(launch.program)
            reason = errors.decode(errors="replace").strip().partition("\n")[0]
            raise GitFailed(
                "git {command} failed: {reason}", command=arguments[0], reason=reason or f"exit {process.returncode}"
            )
        return os.fsdecode(output)

    def _launch(self) -> _Launch:
        if not (program := find_program("git", os.environ, outside=self._project)):
            raise NoGit("git is not installed")
        own = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull, "GIT_DEFAULT_HASH": "sha1"}
        own |= {"HOME": str(self.folder), "XDG_CONFIG_HOME": str(self.folder), "LC_ALL": "C"}
        foreign = [name for name in os.environ if name.startswith("GIT_") and name not in (*own, "GIT_EXEC_PATH")]
        # GitPython cannot unset a variable, and one such as GIT_DIR would lead into the user's repository.
        launcher = ["/usr/bin/env", *(f"-u{name}" for name in foreign)] if foreign and os.name == "posix" else []
        options = [word for option in _OPTIONS for word in ("-c", option)]
        words = [*launcher, program, f"--git-dir={self.folder}", *options]
        return _Launch(program, words, dict.fromkeys(foreign, "") | own, self.folder.parent)


def _check_that_it_runs(program: str) -> None:
    """Raise `NoGit` for a stand-in, such as the one that macOS has until its developer tools are installed."""
    if subprocess.run([program, "version"], stdin=subprocess.DEVNULL, capture_output=True, check=False).returncode:
        raise NoGit("git does not run")


def _open_reader(launch: _Launch) -> "Git":
    """GitPython's `Git`. Its `Repo` is not used, because that follows `GIT_COMMON_DIR` into the user's repository."""
    with _IMPORTING:
        if "git" not in sys.modules:
            before = {name: os.environ[name] for name in _NO_GIT_AT_IMPORT if name in os.environ}
            os.environ.update(_NO_GIT_AT_IMPORT)
            try:
                importlib.import_module("git")
            finally:
                for name in _NO_GIT_AT_IMPORT:
                    del os.environ[name]
                os.environ.update(before)
    from git import Git

    class IsolatedGit(Git):
        def execute(self, command: Any, **options: Any) -> Any:  # type: ignore[override]
            options |= {"env": launch.variables, "start_new_session": True}
            return super().execute([*launch.words, *command[1:]], **options)

    return IsolatedGit(launch.cwd)


def _quoted(path: str) -> bytes:
    if os.path.isabs(path):  # noqa: PTH117  (`Path` is slow, and this runs for each file)
        path = f".added-folders/{path.lstrip('/')}"
    return b'"%s"' % os.fsencode(path).replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
