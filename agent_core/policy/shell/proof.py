"""Proves that a command which looks read-only runs the program that it seems to, and that this starts no other."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from jace.agent_core.errors import ToolError
from jace.agent_core.policy.path_guard import PathGuard
from jace.agent_core.policy.shell import programs
from jace.agent_core.policy.shell.line import Command
from jace.agent_core.policy.shell.wrappers import SHELLS
from jace.agent_core.text.language import Message
from jace.agent_core.workspace.git import GitSettings, Setting
from jace.agent_core.workspace.programs import candidates

_SCRIPT_BYTES = 65_536
_MAX_DEPTH = 4
# Variables that name a file which every program, or this one, loads by itself.
_LOADED = {"": ("BASH_ENV", "LD_PRELOAD", "LD_AUDIT", "DYLD_INSERT_LIBRARIES"), "rg": ("RIPGREP_CONFIG_PATH",)}
_VERSION_FILES = (".*-version", ".tool-versions", "mise*", ".mise*", ".config/mise*")
_VERSIONS = re.compile(rb"(?:[\w\s+-]|\.(?!\.))*")

_BOOLEAN = re.compile(r"true|false|yes|no|on|off|[01]|", re.IGNORECASE)
_SIGNATURE = re.compile(r"%[-+ ]?G|signature")
_SIGNERS = ("gpg", "gpgsm", "ssh-keygen")
_DIFF_PROGRAMS = r"(?s)diff\.external|diff\..*\.(command|textconv)"
_TRANSPORTS = (
    r"(?s)core\.(sshcommand|gitproxy|askpass|alternaterefscommand)|credential\.(.*\.)?helper"
    r"|remote\..*\.(uploadpack|vcs)|url\..*\.insteadof|protocol\..*"
)
_PLAIN_REMOTE = re.compile(r"(https?|ssh|git)://.*|[\w.@-]+:(?!:|//).*")


class ReadOnlyProof:
    """The proof for the commands of one line. It reads files and asks git, so call it in a thread."""

    def __init__(self, guard: PathGuard, environ: Mapping[str, str], written: list[Path]) -> None:
        """`written` holds what the line has changed so far, which is not on the disk yet."""
        self._guard, self.environ, self._written = guard, environ, written
        self._git: dict[Path, GitSettings] = {}

    def doubt(self, command: Command, *, after_changes: bool) -> Message | None:
        """Why the command may run something that the project supplies. `None` if it cannot."""
        for folder in (Path(each) for each in command.folders if each):
            try:
                doubts = self._doubts(command, folder, after_changes)
                if why := next(doubts, None):
                    return why
            except (ToolError, OSError) as error:
                return Message(
                    "It could not be checked what {name} would start. {error}", name=command.name, error=error
                )
        return None

    def git_settings(self, folder: Path) -> GitSettings:
        if folder not in self._git:
            self._git[folder] = GitSettings.read(folder, self.environ, self._guard.root)
        return self._git[folder]

    def _doubts(self, command: Command, folder: Path, after_changes: bool) -> Iterator[Message]:
        for variable in (*_LOADED[""], *_LOADED.get(command.name, ())):
            for name in filter(None, re.split(r"[: ]", self.environ.get(variable, ""))):
                if self._is_agents_file(folder / name):
                    yield Message(
                        "{variable} has {name} load {other}, which the agent could have written.",
                        variable=variable,
                        name=command.name,
                        other=name,
                    )
        yield from self._program_doubts(command.name, folder)
        if command.name in programs.VERSIONED and not command.transparent:
            yield from self._shim_doubts(command.name, folder)
        if command.name == "git":
            folder = programs.git_folder(command, folder)
            if (after_changes and not folder.is_dir()) or any(path.name == "HEAD" for path in self._written):
                yield Message("The line may first make the repository that git then runs in.")
            if folder.is_dir():
                yield from self._git_doubts(command, folder)

    # The program itself

    def _is_agents_file(self, path: Path) -> bool:
        """Whether the file is there, or will be, and the agent could have written it."""
        coming = any(Path(os.path.realpath(path)).is_relative_to(written) for written in self._written if written.name)
        return (os.path.isfile(path) or coming) and self._guard.could_write(path)  # noqa: PTH113

    def _found(self, name: str, folder: Path) -> Path | None:
        for path in candidates(name, self.environ, folder):
            if (os.path.isfile(path) and os.access(path, os.X_OK)) or self._is_agents_file(path):  # noqa: PTH113
                return path
        return None

    def _program_doubts(self, name: str, folder: Path, depth: int = 0) -> Iterator[Message]:
        if not (path := self._found(name, folder)):
            return
        if self._guard.could_write(path):
            yield Message(
                "{name} is {path} here, which the agent could have written.", name=name, path=self._guard.show(path)
            )
        if not (script := _script(path)):
            return
        launcher = [word for word in script.partition("\n")[0][2:].split() if not word.startswith("-")][:2]
        if depth == _MAX_DEPTH or not any(Path(word).name in SHELLS for word in launcher):
            yield Message("{name} is a script, which may load code from the project.", name=name)
        # A wrapper such as egrep starts other programs by name.
        words = re.findall(r"[\w./~+-]+", re.sub(r"(?m)^\s*#.*", "", script))
        for word in dict.fromkeys([*launcher, *words]):
            if word in launcher or (word != name and word in programs.HARMLESS):
                yield from self._program_doubts(word, folder, depth + 1)
            elif (started := self._found(os.path.expanduser(word), folder)) and self._guard.could_write(started):  # noqa: PTH111
                yield Message("{name} is a script that may start {path}.", name=name, path=self._guard.show(started))

    def _shim_doubts(self, name: str, folder: Path) -> Iterator[Message]:
        """Doubts where the program is a version manager's shim, and a file of the project chooses what it runs."""
        path = self._found(name, folder)
        if not path or (name.rstrip("3") in path.resolve().name and not _script(path)):
            return
        for above in (folder, *folder.parents):
            for file in (file for pattern in _VERSION_FILES for file in above.glob(pattern)):
                plain = (
                    file.is_file() and file.stat().st_size < _SCRIPT_BYTES and _VERSIONS.fullmatch(file.read_bytes())
                )
                if not plain and self._guard.could_write(file):
                    yield Message(
                        "{path} may tell a version manager to run a program of the project's.",
                        path=self._guard.show(file),
                    )

    # What git starts

    def _git_doubts(self, command: Command, folder: Path) -> Iterator[Message]:
        top = self.git_settings(folder)
        repositories = [*top.with_submodules()] if programs.git_reads_files(command) else [top]
        if programs.git_diffs(command) and (command.has("", "submodule") or top.named(r"diff\.submodule")):
            repositories += map(self.git_settings, _stored_submodules(top))
        for each in repositories:
            for setting in self._unsafe_settings(command, each):
                where = (
                    self._guard.show(Path(os.path.normpath(setting.file)))
                    if setting.file
                    else Message("the environment")
                )
                yield Message(
                    "git would obey {key} in {where}, which can start a program or reach outside.",
                    key=setting.key,
                    where=where,
                )
            hook = each.hooks and each.hooks / "post-index-change"
            if hook and programs.git_reads_files(command) and os.access(hook, os.X_OK):
                yield Message("git would run the hook {path}.", path=self._guard.show(hook))

    def _unsafe_settings(self, command: Command, git: GitSettings) -> Iterator[Setting]:
        def commands(pattern: str) -> list[Setting]:
            return [setting for setting in git.named(pattern) if git.runs_project_code(setting, writable)]

        def foreign(pattern: str) -> list[Setting]:
            return [setting for setting in git.named(pattern) if git.is_foreign(setting, writable)]

        def defaults(*names: str) -> list[Setting]:
            settings = (Setting(name, self.environ.get(name, name), None, local=False) for name in names)
            return [setting for setting in settings if git.runs_project_code(setting, writable)]

        writable = self._guard.could_write
        yield from (setting for setting in commands(r"core\.fsmonitor") if not _BOOLEAN.fullmatch(setting.value))
        yield from commands(r"core\.alternaterefscommand")
        # A clone can hold the files of a repository under any name but .git.
        if embedded := git.git_dir and ".git" not in git.git_dir.parts and writable(git.git_dir):
            yield from foreign(r"core\.worktree")
        if programs.git_reads_files(command):
            yield from git.unsafe_filters(writable)
            yield from (setting for setting in git.named(r"(?s)hook\..*\.event") if "index" in setting.value)
        formats = [setting.value for setting in git.named(r"format\.pretty|pretty\..*|\w+\.sort|log\.diffmerges")]
        asked = " ".join([*command.arguments, *formats])
        if programs.git_diffs(command):
            yield from commands(_DIFF_PROGRAMS) + defaults("GIT_EXTERNAL_DIFF")
            yield from (
                commands(r"(?s)merge\..*\.driver") if re.search(r"remerge|merges[= ]r\b|(^| )r( |$)", asked) else ()
            )
        if _SIGNATURE.search(asked) or git.named(r"log\.showsignature"):
            yield from commands(r"gpg\.(.*\.)?program") + defaults(*_SIGNERS)
        if promises := git.named(r"(?s)extensions\.partialclone|remote\..*\.(promisor|partialclonefilter)"):
            # A partial clone fetches what it lacks, which is harmless from the server that the user cloned.
            yield from foreign(_TRANSPORTS) + commands(_TRANSPORTS) + defaults("ssh", "GIT_SSH", "GIT_SSH_COMMAND")
            for promise in promises:
                remote = promise.key.partition(".")[2].rpartition(".")[0] or promise.value
                urls = [setting.value for setting in git.named(re.escape(f"remote.{remote}.url"))]
                if embedded or not urls or not all(map(_PLAIN_REMOTE.fullmatch, urls)):
                    yield promise


def _script(path: Path) -> str:
    """The text of a program that is a script, and nothing for any other."""
    with path.open("rb") as file:
        return "#!" + file.read(_SCRIPT_BYTES).decode(errors="replace") if file.read(2) == b"#!" else ""


def _stored_submodules(git: GitSettings) -> Iterator[Path]:
    """The submodules under `.git/modules`. A diff of history enters them even if they are not checked out."""
    for parent, folders, files in os.walk(git.git_dir / "modules") if git.git_dir else ():
        if "HEAD" in files:
            folders[:] = [name for name in folders if name == "modules"]
            yield Path(parent)
