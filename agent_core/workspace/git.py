"""Runs git in the user's repository, without starting the programs that a project's git settings name."""

import asyncio
import os
import re
import secrets
import shutil
import subprocess
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from io import BytesIO
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from jace.agent_core.errors import ToolError
from jace.agent_core.text import printable
from jace.agent_core.text.decoding import readable
from jace.agent_core.text.regex import regex
from jace.agent_core.workspace.programs import candidates, find_program, leads_through, project_around, without_project
from jace.agent_core.workspace.workspace import Finished, Workspace

_UNFINISHED = {"MERGE_HEAD": "merge", "CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert"}
_MESSAGE_BYTES = 8000
_LONG_SECONDS = 60
Writable = Callable[[Path], bool]
"""Tells whether the agent could have written the file at an absolute path."""

_SHORT_SECONDS = 10
_MAX_REPOSITORIES = 200
_INERT = {"core.fsmonitor": "", "core.hooksPath": os.devnull, "diff.autoRefreshIndex": "false"}
# A partial clone fetches what it lacks, with a transport program that its settings name.
_OFFLINE = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}
_LFS = regex(r"git-lfs (clean|smudge|filter-process)( --skip)?( --)?( %f)?")
_LFS_PROGRAM = r"lfs\.(extension|customtransfer)\..*"
_FILTER = r"(?s)filter\..*\.(clean|smudge|process)"
_GITLINK = regex(rb"\x00160000 \w+ \d\t([^\0]+)")


class NoRepository(ToolError):
    """The project is not in a git repository."""


class Entry(Struct, frozen=True):
    code: str
    """The two letters of `git status --short`."""
    path: str
    """The path, relative to the project."""


class Repository(Struct, frozen=True):
    """The user's repository. Reading it runs no program that it names, and a commit leaves other staging alone."""

    workspace: Workspace
    environ: Mapping[str, str]
    inert: Mapping[str, str]
    """The environment for reading. In it git starts nothing of the project's, in submodules either."""
    git_dir: Path
    prefix: str
    """The path from the repository's top to the project."""

    @classmethod
    async def open(cls, workspace: Workspace, environ: Mapping[str, str]) -> "Repository":
        return await asyncio.to_thread(cls._open, workspace, environ)

    @classmethod
    def _open(cls, workspace: Workspace, environ: Mapping[str, str]) -> "Repository":
        root, asked = workspace.root, ["rev-parse", "--is-inside-work-tree", "--absolute-git-dir", "--show-prefix"]
        settings = GitSettings.read(root, environ, root)
        try:
            found = git_output(settings.git, asked, root, {**environ, "LC_ALL": "C"})
        except ToolError as error:
            if "not a git repository" not in str(error):
                raise
            found = b""
        if not found.startswith(b"true"):
            raise NoRepository("The project is not in a git repository. If the user wants one, run git init.")
        _, git_dir, prefix = os.fsdecode(found).removesuffix("\n").split("\n", 2)
        return cls(workspace, environ, settings.inert_environment(root), Path(git_dir), prefix)

    @property
    def top(self) -> Path:
        return self.workspace.root.joinpath(*[".."] * self.prefix.count("/"))

    async def run(self, *arguments: str, seconds: float = _LONG_SECONDS) -> Finished:
        """Run a git command that only reads, with its messages in English."""
        return await run_git(self.workspace, arguments, {**self.inert, "LC_ALL": "C"}, seconds=seconds)

    async def read(self, *arguments: str) -> bytes:
        """The output of `run`. Raises `ToolError` if git fails."""
        return _checked(await self.run(*arguments), arguments[0])

    async def status(self, every_file: bool = False) -> tuple[str, list[Entry]]:
        """The branch and the project's changes. An untracked folder is one entry, unless `every_file`."""
        options = "--porcelain -z --branch --no-renames --ignore-submodules=dirty"
        output = await self.read("status", *options.split(), "-uall" if every_file else "-unormal", "--", ".")
        branch, *rows = os.fsdecode(output).split("\0")[:-1]
        return branch[3:], [Entry(row[:2], row[3:].removeprefix(self.prefix) or "./") for row in rows]

    async def diff(self, path: str, staged: bool, without: Sequence[str]) -> bytes:
        options = "--no-ext-diff --no-textconv --no-color --relative --submodule=short --ignore-submodules=dirty"
        paths = [f":(literal){path}", *(f":(literal,exclude){each}" for each in without)]
        return await self.read("diff", *options.split(), *(["--cached"] if staged else []), "--", *paths)

    async def blob(self, name: str) -> bytes:
        """A file as the repository has it, by a name such as `HEAD~2:a.txt`."""
        return await self.read("cat-file", "blob", "--end-of-options", name)

    async def blobs(self, ids: Iterable[str]) -> dict[str, bytes]:
        """By id, those of these files that the repository has and that one run's output holds."""
        asked = "".join(f"{each}\n" for each in ids).encode()
        output = BytesIO((await run_git(self.workspace, ["cat-file", "--batch"], self.inert, stdin=asked)).output)
        found = {}
        while (header := output.readline()).endswith(b"\n"):
            match header.decode().split():
                case [name, "blob", size] if len(data := output.read(int(size) + 1)) > int(size):
                    found[name] = data[:-1]
        return found

    def require_idle(self) -> None:
        for marker, work in _UNFINISHED.items():
            if (self.git_dir / marker).exists():
                raise ToolError(
                    "A {work} is in progress, and its commit must take all that is staged. Finish it with the "
                    "commands git add and git {work} --continue.",
                    work=work,
                )
        if (self.git_dir / "index.lock").exists():
            raise ToolError("Another git process holds index.lock. Try again, and if it stays, tell the user.")

    async def head(self) -> str:
        """The id of the current commit. Empty before the first one."""
        found = await self.run("rev-parse", "-q", "--verify", "HEAD")
        return "" if found.code == 1 else _checked(found, "rev-parse").decode().strip()

    async def commit(self, message: str, entries: Sequence[Entry], seconds: float) -> str:
        """Commit from a separate index, so that a hook's refusal, a cancel or a crash leaves the user's alone."""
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
            stdin = message.encode(errors="replace")
            done = await run_git(self.workspace, ["commit", "--file=-"], private, stdin=stdin, seconds=seconds)
        finally:
            for leftover in (index, index.with_suffix(".lock")):
                leftover.unlink(missing_ok=True)
            # A cancel or a timeout may come once the commit is made, during a post-commit hook.
            if made := await self.head() != parent:
                await self._update_index(parent)
        if not made:
            raise ToolError(
                "git commit was stopped after {seconds:g} s. Nothing was committed or staged.\n{output}"
                if done.code is None
                else "git commit failed. Nothing was committed or staged.\n{output}",
                seconds=seconds,
                output=_messages(done),
            )
        return _messages(done)

    async def _update_index(self, parent: str) -> None:
        """Give the user's index what was committed, which hooks may have changed or added to."""
        listed = ["diff-tree", "-r", "--no-renames", parent] if parent else ["ls-tree", "-r", "--full-tree"]
        names = os.fsdecode(await self.read(*listed, "HEAD", "--name-only", "-z")).split("\0")[:-1]
        if paths := [f":(top,literal){name}" for name in names]:
            try:
                await self._write(
                    self.environ, "reset", "-q", "--pathspec-from-file=-", "--pathspec-file-nul", paths=paths
                )
            except ToolError as error:
                raise ToolError(
                    "The commit was made, but the index lags. Run git reset on its files. {error}", error=error
                ) from None

    async def _write(self, environ: Mapping[str, str], *arguments: str, paths: Sequence[str] = ()) -> None:
        _checked(await run_git(self.workspace, arguments, environ, stdin=path_list(paths)), arguments[0])


async def run_git(
    workspace: Workspace,
    arguments: Sequence[str],
    environ: Mapping[str, str],
    *,
    stdin: bytes = b"",
    seconds: float = _LONG_SECONDS,
) -> Finished:
    """Run git in a workspace, and in its sandbox if it has one."""
    return await workspace.run(["git", "-c", "core.quotePath=false", *arguments], environ, stdin=stdin, seconds=seconds)


def path_list(paths: Iterable[str]) -> bytes:
    """The paths as git reads them from its input with `-z`."""
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def without_headers(patch: str) -> str:
    """The patch without the lines that name each file, which a screen would take for a removed and an added one."""
    return re.sub(r"(?m)^(?:index .*\n)?--- .*\n\+\+\+ .*\n(?=@@)", "", patch)


def _checked(finished: Finished, command: str) -> bytes:
    if finished.code != 0:
        raise ToolError(
            "git {command} took too long.\n{output}" if finished.code is None else "git {command} failed.\n{output}",
            command=command,
            output=_messages(finished),
        )
    return finished.output


def _messages(finished: Finished) -> str:
    """What git printed. Hooks write to standard error, before git's own summary."""
    streams = (finished.errors[-_MESSAGE_BYTES:], finished.output[:_MESSAGE_BYTES])
    return "\n".join(printable(readable(stream)).rstrip() for stream in streams if stream)


class Setting(Struct, frozen=True):
    key: str
    value: str
    file: Path | None
    local: bool
    """Whether it belongs to the repository, not to the user or the system."""


class GitSettings(Struct, frozen=True):
    """The settings in force for a git that runs in one folder. They tell which programs it would start."""

    git: str
    environ: Mapping[str, str]
    folder: Path
    """The top of the working tree, where there is one. Git starts other programs there."""
    git_dir: Path | None
    hooks: Path | None
    settings: tuple[Setting, ...]

    @classmethod
    def read(cls, folder: Path, environ: Mapping[str, str], project: Path) -> "GitSettings":
        """Ask git for them. Raises `ToolError` if it is missing, cannot read them or takes too long."""
        if not (git := find_program("git", environ, outside=project)):
            raise ToolError("git is not installed, or not on the PATH outside the project. Ask the user to install it.")
        asked = ["rev-parse", "--absolute-git-dir", "--git-path", "hooks", "--show-cdup"]
        places = os.fsdecode(git_output(git, asked, folder, environ, fine=(0, 128))).split("\n")[:-1]
        if len(places) > 3:
            raise ToolError(
                "The repository at {folder} has a line break in one of its paths. Rename it.", folder=folder
            )
        git_dir, hooks = (folder / places[0], folder / places[1]) if len(places) > 1 else (None, None)
        top = Path(os.path.realpath(folder / "".join(places[2:])))
        # With GIT_CONFIG, `git config` would list another file than the other commands obey.
        plain = {name: value for name, value in environ.items() if name != "GIT_CONFIG"}
        listed = git_output(git, ["config", "-z", "--show-scope", "--show-origin", "--list"], folder, plain)
        words, settings = os.fsdecode(listed).split("\0"), []
        for scope, origin, entry in zip(words[::3], words[1::3], words[2::3], strict=False):
            key, has_value, value = entry.partition("\n")
            file = top / origin.removeprefix("file:") if origin.startswith("file:") else None
            settings.append(Setting(key, value if has_value else "true", file, scope in ("local", "worktree")))
        return cls(git, environ, top, git_dir, hooks, tuple(settings))

    def named(self, pattern: str) -> list[Setting]:
        return [setting for setting in self.settings if re.fullmatch(pattern, setting.key)]

    def with_submodules(self) -> Iterator["GitSettings"]:
        """These, then those of each repository below that `git status` would enter."""
        waiting, seen = [self], set()
        while waiting:
            yield (each := waiting.pop())
            seen.add(each.git_dir)
            if len(seen) > _MAX_REPOSITORIES:
                raise ToolError(
                    "The repository has over {max_repositories} submodules. Work in one of them.",
                    max_repositories=_MAX_REPOSITORIES,
                )
            below = (GitSettings.read(folder, self.environ, self.folder) for folder in each._submodules())
            waiting += [found for found in below if found.git_dir not in seen]

    def _submodules(self) -> list[Path]:
        """The submodules in the index, whether .gitmodules lists them or not."""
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
        """The filters that would run the project's code, as even `git status` does. Git LFS is safe."""
        return [setting for setting in self.named(_FILTER) if self.runs_project_code(setting, writable)]

    def inert_environment(self, root: Path) -> dict[str, str]:
        """An environment in which git starts nothing of the project's. Give a diff `--no-ext-diff` too."""
        project, off = project_around(root, self.environ), dict(_INERT)
        environ = without_project(self.environ, root)
        for each in replace(self, environ=environ).with_submodules():
            for setting in each.unsafe_filters(lambda path: bool(project and leads_through(path, project))):
                driver = setting.key.rpartition(".")[0]
                off |= {f"{driver}.{part}": "" for part in ("clean", "smudge", "process", "required")}
            off |= {setting.key: "" for setting in each.named(r"hook\..*\.event")}
        return _configured(environ, off) | _OFFLINE


def git_output(
    git: str,
    arguments: list[str],
    folder: Path,
    environ: Mapping[str, str],
    *,
    stdin: bytes = b"",
    fine: tuple[int, ...] = (0,),
) -> bytes:
    """Run a short git command, blocking. Raises `ToolError` unless it ends with a `fine` code."""
    try:
        done = subprocess.run(
            [git, *arguments],
            cwd=folder,
            env=environ,
            input=stdin,
            capture_output=True,
            timeout=_SHORT_SECONDS,
            check=False,
        )
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise ToolError(
            "git {arguments} did not run to its end: {error}", arguments=arguments[0], error=error
        ) from None
    if done.returncode not in fine:
        raise ToolError(
            "git {arguments} failed: {stderr}",
            arguments=arguments[0],
            stderr=done.stderr.decode(errors="replace").strip()[:300],
        )
    return done.stdout


@lru_cache(maxsize=256)
def _gitlinks(git: str, folder: Path, environ: tuple[tuple[str, str], ...], _index_stamp: object) -> list[str]:
    listed = git_output(git, ["ls-files", "-z", "--stage"], folder, dict(environ) | _OFFLINE)
    return [os.fsdecode(name) for name in _GITLINK.findall(b"\0" + listed)]


def _configured(environ: Mapping[str, str], settings: Mapping[str, str]) -> dict[str, str]:
    """The environment with these settings. Unlike `-c`, variables can name a setting that has `=` in it."""
    first = int(environ.get("GIT_CONFIG_COUNT") or 0)
    configured = {**environ, "GIT_CONFIG_COUNT": str(first + len(settings))}
    for number, (key, value) in enumerate(settings.items(), first):
        configured |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return configured
