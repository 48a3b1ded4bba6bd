"""Confines programs with bubblewrap: they write only in the project, reach no network and see no keys."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from jace.agent_core.errors import SettingsError, ToolError
from jace.agent_core.settings.config import Config
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message
from jace.agent_core.text.regex import regex
from jace.agent_core.workspace.programs import find_program

Mounts = dict[Path, tuple[str, ...]]
"""For each path inside the sandbox, bubblewrap's option and its source."""
_TMP, _RUN = Path("/tmp"), Path("/run")
# The network is that of namespaces.py. Without --die-with-parent, what a command leaves running goes on as a job.
_ISOLATION = ("--unshare-all", "--share-net", "--new-session", "--cap-drop", "ALL", "--setenv", "TMPDIR", str(_TMP))
_SYSTEM = {Path("/"): ("--ro-bind", "/"), Path("/dev"): ("--dev",), Path("/proc"): ("--proc",), _RUN: ("--tmpfs",)}
_NAMESPACES = (sys.executable, "-I", "-S", str(Path(__file__).with_name("namespaces.py")))
_TRIAL_SECONDS = 60
# By the variable that moves it, where a cache lies in the home folder. Those without a place lie in another of these.
_CACHES = {
    "XDG_CACHE_HOME": ".cache",
    "npm_config_cache": ".npm",
    **dict.fromkeys(("UV_CACHE_DIR", "PIP_CACHE_DIR", "GOCACHE", "CCACHE_DIR", "YARN_CACHE_FOLDER"), ""),
}
# These also hold what is installed, so an empty folder cannot stand in for them.
_STORES = {
    "CARGO_HOME": ".cargo",
    "GOPATH": "go",
    "GOMODCACHE": "",
    "GRADLE_USER_HOME": ".gradle",
    "MAVEN_USER_HOME": ".m2",
    "NUGET_PACKAGES": ".nuget",
    "PNPM_HOME": ".local/share/pnpm",
    "BUN_INSTALL": ".bun",
}
_SETTINGS = (".jace", ".mcp.json", ".claude/settings.json", ".claude/settings.local.json", ".claude/hooks")
_OF_GIT = ("hooks", "config", "config.worktree", "commondir", "gitdir")
_STOPPED = regex(
    r"(?i)read-only file system|\bEROFS\b|只读文件系统|network is unreachable|\bENETUNREACH\b|网络不可达|\bEAI_AGAIN\b"
    r"|failure in name resolution|域名解析|(could not|couldn't|failed to|unable to) resolve (host|proxy)|dns error"
    r"|\bENOTFOUND\b|name or service not known|UnknownHostException|dial tcp: lookup |connect to the docker daemon"
)
_UNREAD = regex(r"(?i)no such file|\bENOENT\b|没有那个文件|permission denied|\bEACCES\b|权限不够")
_REFUSED = regex(r"(?i)connection refused|ECONNREFUSED|拒绝连接|(failed to|couldn't|could not) connect")
_problems: dict[str, Message] = {}
"""What the trial of each bubblewrap showed."""


def sandbox_problem(config: Config) -> Message:
    """Why the sandbox cannot work here, or nothing. The first call tries it out, which blocks for a moment."""
    program = find_program("bwrap", config.origin.environ, outside=config.root) or ""
    if program not in _problems:
        try:
            Sandbox(config).close()
        except SettingsError as error:
            _problems[program] = Message.of(error)
    return _problems.get(program, Message(""))


class Sandbox:
    """One confinement. Its programs share a network, a /tmp and their changes to the caches, all gone at `close`."""

    def __init__(self, config: Config) -> None:
        """Set up the sandbox and try it, which blocks. Raises `SettingsError` where it does not work."""
        if sys.platform != "linux":
            raise SettingsError("The sandbox cannot work here: it needs Linux and bubblewrap.")
        program = find_program("bwrap", config.origin.environ, outside=config.root)
        if not program:
            raise SettingsError(
                "The sandbox cannot work here: bubblewrap (bwrap) is not on the PATH. "
                "Install it, as with: apt install bubblewrap."
            )
        from jace.agent_core.workspace.shared_files import SharedFiles

        self.added: Sequence[Path] = ()
        """Folders that are writable besides the project."""
        self.hidden: Sequence[Path] = ()
        """Files and folders that cannot be read, besides Jace's own."""
        self.kept: Sequence[Path] = ()
        """Files that run by themselves, and so stay read-only in a writable folder too."""
        self._program, self._config, self._home = program, config, config.origin.user_home
        # These stay readable even when they lie under /tmp or /run. NixOS keeps its programs in the last.
        own = (Path(sys.prefix), Path(sys.base_prefix), Path(__file__).parent, Path(__file__).resolve().parent)
        self._needed = [self._home, config.project, *own, _RUN / "current-system"]
        self._namespaces: list[int] = []
        self._overlays: dict[Path, Path] = {}
        self._variables: list[str] = []
        self._shared = SharedFiles()
        self._held = contextlib.ExitStack()
        try:
            top = self._held.enter_context(
                tempfile.TemporaryDirectory(prefix="jace-sandbox-", ignore_cleanup_errors=True)
            )
            self.tmp, self._layers = Path(top, "tmp"), Path(top, "layers")
            """The folder that programs in the sandbox have as /tmp."""
            self.tmp.mkdir()
            self._layers.mkdir()
            self._create()
            argv = self.wrap(["/bin/sh", "-c", ":"], self.tmp)
            trial = subprocess.run(
                argv, env={}, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TRIAL_SECONDS, check=False
            )
            if trial.returncode:
                raise OSError(trial.stderr.decode(errors="replace"))
        except (OSError, subprocess.TimeoutExpired) as error:
            self.close()
            raise SettingsError(
                "The sandbox cannot work here: its trial failed ({error}). bubblewrap needs user namespaces, "
                "which this system may forbid.",
                error=one_line(str(error)),
            ) from None
        _problems[program] = Message("")

    def seen_inside(self, path: Path) -> Path:
        """The name by which programs in the sandbox know a file below `tmp`."""
        return _TMP / path.relative_to(self.tmp)

    def find_shared_files(self, root: Path) -> None:
        """Have later programs leave alone the files that are now hard links to somewhere outside. It blocks."""
        own = _repository(root, folders := self._folders(root), self._home)
        self._shared.find([*folders, *([own] if own and not _inside(own, folders) else [])])

    def wrap(self, argv: Sequence[str], root: Path, folder: Path | None = None) -> list[str]:
        if not self._namespaces:
            raise ToolError("The sandbox has been closed, so nothing more can run in it.")
        folders = self._folders(root)
        own = _repository(root, folders, self._home)
        writable = [*folders, *([own] if own else [])]
        repositories = [git for git in (own, *(top / ".git" for top in folders)) if git and git.is_dir()]
        mounts: Mounts = {**_SYSTEM, _TMP: ("--bind", str(self.tmp))}
        for path in self._needed:
            if path.exists() and _replaced(path) and not _inside(path, writable):
                mounts.setdefault(path, ("--ro-bind", str(path)))
        mounts |= {path: ("--bind", str(view)) for path, view in self._overlays.items() if not _inside(path, writable)}
        kept = [*self.kept, *(top / name for top in folders for name in _SETTINGS)]
        kept += [*self._shared.read_only, *filter(Path.is_file, (top / ".git" for top in folders))]
        mounts |= {path: ("--bind", str(path)) for path in self._shared.scratch if _is_real(path) and path.exists()}
        mounts |= _read_only([*kept, *(path for git in repositories for path in _programs_of(git))], writable)
        # A read-only mount does not stop a connection to a socket, behind which a daemon would act unconfined.
        sockets = [path for path in _listening_sockets() if not _replaced(path) and not _inside(path, writable)]
        config = self._config
        hidden = [config.home, config.folder("state"), config.file, *self.hidden, *config.sandbox_hides]
        # A hidden file reads as empty, since pip and git look into some at every start. One that is asked for by
        # name refuses to open, so that nobody believes it empty.
        named = _existing(path for path in self.hidden if os.path.relpath(path, self._home) in " ".join(argv))
        for path in _existing([*hidden, *sockets]):
            bind = "--ro-bind" if path in named else "--dev-bind"
            mounts[path] = ("--tmpfs",) if path.is_dir() else (bind, os.devnull)
        mounts |= {path: ("--ro-bind", str(path)) for path in _existing(config.sandbox_shows)}
        mounts |= {path: ("--bind-try", str(path)) for path in writable if path not in self._shared.read_only}
        # Outer folders first, so that the rule for an inner one wins.
        options = [word for path in sorted(mounts) for word in (*mounts[path], str(path))]
        options += [word for path, how in mounts.items() if how == ("--tmpfs",) for word in ("--remount-ro", str(path))]
        namespaces = (f"/proc/{os.getpid()}/fd/{each}" for each in self._namespaces)
        bubblewrap = [self._program, *_ISOLATION, *self._variables, *options, "--chdir", str(folder or root)]
        return [*_NAMESPACES, "enter", str(self._layers), *namespaces, *bubblewrap, "--", *argv]

    def close(self) -> None:
        self._namespaces = []
        self._held.close()

    def _folders(self, root: Path) -> list[Path]:
        return [root, *filter(_is_real, self.added)]

    def _create(self) -> None:
        """Make the namespaces, and hold them open. A cache that gets no overlay is replaced by an empty one."""
        places = {name: self._cache(name, usual) for name, usual in (_CACHES | _STORES).items()}
        found = {path for path in places.values() if path and os.path.isdir(path)}  # noqa: PTH112
        caches = sorted(path for path in found if not _inside(path.parent, found))
        argv = [*_NAMESPACES, "create", str(self._layers), *map(str, caches)]
        pipe = subprocess.PIPE
        with subprocess.Popen(argv, env={}, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True) as creator:
            assert creator.stdout
            if not (overlaid := creator.stdout.readline()):
                raise OSError(creator.communicate()[1].decode(errors="replace"))
            for name in ("user", "net", "mnt"):
                self._namespaces.append(os.open(f"/proc/{creator.pid}/ns/{name}", os.O_RDONLY))
                self._held.callback(os.close, self._namespaces[-1])
        self._overlays = {caches[at]: self._layers / str(at) / "view" for at in map(int, overlaid.split())}
        for name in _CACHES:
            if (path := places[name]) and not _inside(path, [*self._overlays, self._config.root]):
                self._variables += ["--setenv", name, str(_TMP / ".caches" / name)]

    def _cache(self, variable: str, usual: str) -> Path | None:
        given = self._config.origin.environ.get(variable) or usual
        path = Path(os.path.realpath(self._home / given))
        return None if self._home.resolve().is_relative_to(path) or path == _TMP else path


def was_stopped(output: str, hidden: Sequence[Path]) -> bool:
    """Whether a command's output says that it met one of the sandbox's walls. It only decides what is offered."""
    if _STOPPED.search(output):
        return True
    unread = [line for line in output.splitlines() if _UNREAD.search(line)]
    if any(str(path) in line and path.exists() for line in unread for path in hidden):
        return True
    # A refused connection is the sandbox's doing only if the server does listen, outside.
    return bool(_REFUSED.search(output)) and not set(_listening_ports()).isdisjoint(re.findall(r"\d+", output))


def _repository(top: Path, folders: Sequence[Path], home: Path) -> Path | None:
    """The `.git` folder that git writes to when it works in `top`, unless it is that of the home folder or above."""
    for folder in (top, *(parent for parent in top.parents if not home.resolve().is_relative_to(parent))):
        git = folder / ".git"
        with contextlib.suppress(OSError, ValueError):
            if git.is_symlink():
                return None
            if git.is_dir():
                return git
            # A command could write this file. So the worktree's entry must lie beyond its reach, and point back.
            entry = (folder / git.read_text(encoding="utf-8").removeprefix("gitdir:").strip()).resolve()
            back = (entry / (entry / "gitdir").read_text(encoding="utf-8").strip()).resolve()
            if entry.parent.name == "worktrees" and back == git and not _inside(entry, folders):
                return entry.parent.parent
    return None


def _programs_of(git: Path) -> list[Path]:
    """The parts of a `.git` that name programs, which git would later run unconfined."""
    with contextlib.suppress(OSError):
        (git / "hooks").mkdir(exist_ok=True)
    return [each / name for each in (git, *git.glob("modules/*"), *git.glob("worktrees/*")) for name in _OF_GIT]


def _read_only(paths: Iterable[Path], writable: Sequence[Path]) -> Mounts:
    """Mounts that keep these paths as they are. The folders above them become mounts too, which cannot be renamed."""
    kept = {path for path in _existing(paths) if _inside(path, writable)}
    above = {folder for path in kept for folder in path.parents if _inside(folder, writable)}
    mounts: Mounts = {folder: ("--bind", str(folder)) for folder in above if not _inside(folder, kept)}
    return mounts | {path: ("--ro-bind", str(path)) for path in kept}


def _existing(paths: Iterable[Path]) -> list[Path]:
    return [Path(os.path.realpath(path)) for path in paths if os.path.exists(path)]  # noqa: PTH110  (Path's can raise)


def _is_real(path: Path) -> bool:
    """A command could swap a folder for a link to somewhere else."""
    return os.path.realpath(path) == str(path)


def _inside(path: Path, folders: Iterable[Path]) -> bool:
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


def _listening_ports() -> Iterator[str]:
    for table in ("tcp", "tcp6"):
        with contextlib.suppress(OSError):
            rows = map(str.split, Path("/proc/net", table).read_text(encoding="ascii").splitlines()[1:])
            yield from (str(int(row[1][-4:], 16)) for row in rows if row[3] == "0A")
