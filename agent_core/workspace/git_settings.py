"""Reads a repository's settings, to know which programs git would start there, and to turn them off."""

import os
import re
import subprocess
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from jace.agent_core.errors import ToolError
from jace.agent_core.workspace.programs import candidates, find_program, leads_through, project_around, without_project

Writable = Callable[[Path], bool]
"""Whether the agent could have written the file at this absolute path."""

_SECONDS = 10
_MAX_REPOSITORIES = 200
_INERT = {"core.fsmonitor": "", "core.hooksPath": os.devnull, "diff.autoRefreshIndex": "false"}
# A partial clone fetches what it lacks, with a transport program that its settings name.
_OFFLINE = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}
_LFS = re.compile(r"git-lfs (clean|smudge|filter-process)( --skip)?( --)?( %f)?")
_LFS_PROGRAM = re.compile(r"lfs\.(extension|customtransfer)\..*")
_FILTER = re.compile(r"filter\..*\.(clean|smudge|process)", re.DOTALL)
_GITLINK = re.compile(rb"\x00160000 \w+ \d\t([^\0]+)")


@dataclass(frozen=True)
class Setting:
    key: str
    value: str
    file: Path | None
    local: bool
    """It belongs to the repository, not to the user or the system."""


@dataclass(frozen=True)
class GitSettings:
    """What is in force for a git that runs in one folder."""

    git: str
    environ: Mapping[str, str]
    folder: Path
    """The top of the working tree, where there is one. Git starts other programs there."""
    git_dir: Path | None
    hooks: Path | None
    settings: tuple[Setting, ...]

    @classmethod
    def read(cls, folder: Path, environ: Mapping[str, str], project: Path) -> "GitSettings":
        """Raises `ToolError` if git is missing, cannot read them or takes too long."""
        if not (git := find_program("git", environ, outside=project)):
            raise ToolError("git is not installed, or not on the PATH outside the project. Ask the user to install it.")
        asked = ["rev-parse", "--absolute-git-dir", "--git-path", "hooks", "--show-cdup"]
        places = os.fsdecode(run_git(git, asked, folder, environ, fine=(0, 128))).split("\n")[:-1]
        if len(places) > 3:
            raise ToolError(f"The repository at {folder} has a line break in one of its paths. Rename it.")
        git_dir, hooks = (folder / places[0], folder / places[1]) if len(places) > 1 else (None, None)
        top = Path(os.path.realpath(folder / "".join(places[2:])))
        # With GIT_CONFIG, `git config` would list another file than the other commands obey.
        plain = {name: value for name, value in environ.items() if name != "GIT_CONFIG"}
        listed = run_git(git, ["config", "-z", "--show-scope", "--show-origin", "--list"], folder, plain)
        words, settings = os.fsdecode(listed).split("\0"), []
        for scope, origin, entry in zip(words[::3], words[1::3], words[2::3], strict=False):
            key, has_value, value = entry.partition("\n")
            file = top / origin.removeprefix("file:") if origin.startswith("file:") else None
            settings.append(Setting(key, value if has_value else "true", file, scope in ("local", "worktree")))
        return cls(git, environ, top, git_dir, hooks, tuple(settings))

    def named(self, pattern: str | re.Pattern[str]) -> list[Setting]:
        return [setting for setting in self.settings if re.fullmatch(pattern, setting.key)]

    def with_submodules(self) -> Iterator["GitSettings"]:
        """These, then those of each repository below that `git status` would enter."""
        waiting, seen = [self], set()
        while waiting:
            yield (each := waiting.pop())
            seen.add(each.git_dir)
            if len(seen) > _MAX_REPOSITORIES:
                raise ToolError(f"The repository has over {_MAX_REPOSITORIES} submodules. Work in one of them.")
            below = (GitSettings.read(folder, self.environ, self.folder) for folder in each._submodules())
            waiting += [found for found in below if found.git_dir not in seen]

    def _submodules(self) -> list[Path]:
        """The index lists them, whether .gitmodules does or not."""
        if not (self.git_dir and (self.git_dir / "index").is_file()):
            return []
        status = (self.git_dir / "index").stat()
        environ = tuple(_configured(self.environ, _INERT).items())
        names = _gitlinks(self.git, self.folder, environ, (status.st_ino, status.st_ctime_ns, status.st_size))
        return [self.folder / name for name in names if os.path.lexists(self.folder / name / ".git")]

    def is_foreign(self, setting: Setting, writable: Writable) -> bool:
        """Whether the project, and not the user, could have made this setting."""
        return setting.local or bool(setting.file and writable(setting.file))

    def runs_project_code(self, setting: Setting, writable: Writable) -> bool:
        """For a setting that holds a command: whether the project chose it, or supplies a part of it."""
        if _LFS.fullmatch(setting.value):
            if any(self.is_foreign(each, writable) for each in self.named(_LFS_PROGRAM)):
                return True
        elif setting.value and self.is_foreign(setting, writable):
            return True
        for word in re.findall(r"""[^\s"';&|()<>=!]+""", setting.value):
            path = self.folder / os.path.expanduser(word)  # noqa: PTH111
            files = [path] if "/" in word else [path, *candidates(word, self.environ, self.folder)]
            # Python's -m looks in the current folder first.
            if word == "-m" or any(os.path.isfile(file) and writable(file) for file in files):  # noqa: PTH113
                return True
        return False

    def unsafe_filters(self, writable: Writable) -> list[Setting]:
        """Even `git status` runs filters. Git LFS is safe, and so are most of the user's own."""
        return [setting for setting in self.named(_FILTER) if self.runs_project_code(setting, writable)]

    def inert_environment(self, root: Path) -> dict[str, str]:
        """For a git that starts nothing of the project's, here or in a submodule. Give a diff `--no-ext-diff` too."""
        project, off = project_around(root, self.environ), dict(_INERT)
        environ = without_project(self.environ, root)
        for each in replace(self, environ=environ).with_submodules():
            for setting in each.unsafe_filters(lambda path: bool(project and leads_through(path, project))):
                driver = setting.key.rpartition(".")[0]
                off |= {f"{driver}.{part}": "" for part in ("clean", "smudge", "process", "required")}
            off |= {setting.key: "" for setting in each.named(r"hook\..*\.event")}
        return _configured(environ, off) | _OFFLINE


def run_git(
    git: str,
    arguments: list[str],
    folder: Path,
    environ: Mapping[str, str],
    *,
    stdin: bytes = b"",
    fine: tuple[int, ...] = (0,),
) -> bytes:
    """The output of a short, blocking git. Raises `ToolError` unless it ends with a `fine` code."""
    try:
        done = subprocess.run(
            [git, *arguments], cwd=folder, env=environ, input=stdin, capture_output=True, timeout=_SECONDS, check=False
        )
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise ToolError(f"git {arguments[0]} did not run to its end: {error}") from None
    if done.returncode not in fine:
        raise ToolError(f"git {arguments[0]} failed: {done.stderr.decode(errors='replace').strip()[:300]}")
    return done.stdout


@lru_cache(maxsize=256)
def _gitlinks(git: str, folder: Path, environ: tuple[tuple[str, str], ...], _index_stamp: object) -> list[str]:
    listed = run_git(git, ["ls-files", "-z", "--stage"], folder, dict(environ) | _OFFLINE)
    return [os.fsdecode(name) for name in _GITLINK.findall(b"\0" + listed)]


def _configured(environ: Mapping[str, str], settings: Mapping[str, str]) -> dict[str, str]:
    """Unlike `-c`, variables can name a setting that has `=` in it."""
    first = int(environ.get("GIT_CONFIG_COUNT") or 0)
    configured = {**environ, "GIT_CONFIG_COUNT": str(first + len(settings))}
    for number, (key, value) in enumerate(settings.items(), first):
        configured |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return configured
