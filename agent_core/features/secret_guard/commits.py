"""Looks ahead at the git commands of a line: which secrets they would commit, and which old ones they would show."""

import asyncio
import os
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from threading import Event

from jace.agent_core.errors import ToolError
from jace.agent_core.policy.shell.line import Command
from jace.agent_core.policy.shell.parser import parse
from jace.agent_core.policy.shell.programs import git_call
from jace.agent_core.secrets.commits import ADVICE, file_leaks, leaking
from jace.agent_core.secrets.files import may_hold_secrets
from jace.agent_core.text import some_message
from jace.agent_core.text.language import Message
from jace.agent_core.tools.base import RunContext
from jace.agent_core.workspace.files import name_in, native_path
from jace.agent_core.workspace.git import Entry, Repository
from jace.agent_core.workspace.shell import environment
from jace.agent_core.workspace.walk import paths_below, walk
from jace.agent_core.workspace.workspace import Workspace

_STAGING = ("add", "stage", "commit")
_COPIERS = ("cp", "mv", "install", "rsync")
_FILTERS = ("cat", "sed", "grep", "awk", "cut", "sort", "head", "tail")


async def check_commits(line: str, start: Path, context: RunContext) -> None:
    """Raise `ToolError` if a command line would commit a secret."""
    commands = (await asyncio.to_thread(parse, line, start)).commands
    calls = [(command, git_call(command)) for command in commands if command.program == "git"]
    if not any(words[:1] == ["commit"] for _, words in calls):
        return
    if copied := await asyncio.to_thread(_copied_secrets, commands, context):
        raise ToolError(
            "This line copies from {copied}, which holds a secret, and then commits. Run the commit as a "
            "command of its own, so that what it takes can be checked.",
            copied=some_message(copied, 10),
        )
    for command, words in calls:
        for folder in command.folders if words and words[0] in _STAGING else ():
            place = _place(command, words, folder or context.workspace.root)
            if place.is_dir() and (found := await _leaks(command, words, place, context)):
                raise ToolError(
                    "This would commit a secret, in {found}. Unstage or ignore that first, or name the other "
                    "files. {advice}",
                    found=some_message(found, 10),
                    advice=Message.for_model(ADVICE),
                )


async def learn_old_secrets(line: str, start: Path, context: RunContext) -> None:
    """Learn the secrets of old commits beforehand, since `git show HEAD~9:.env` prints them without the file's name."""
    for command in (await asyncio.to_thread(parse, line, start)).commands:
        words = git_call(command) if command.program == "git" else []
        for word in (word for word in words if ":" in word):
            path = Path(word.rpartition(":")[2])
            for folder in command.folders if may_hold_secrets(path) else ():
                workspace = Workspace(_place(command, words, folder or context.workspace.root))
                try:
                    with suppress(ToolError, OSError):
                        repository = await Repository.open(workspace, environment(context.config))
                        context.secrets.learn((await repository.blob(word)).decode(errors="replace"), path.name)
                finally:
                    await workspace.close()


def _copied_secrets(commands: Iterable[Command], context: RunContext) -> list[str]:
    """The secret files that the line copies. The copies do not exist yet, so they cannot be looked at."""
    return [
        word.text
        for command in commands
        if command.program in _COPIERS
        or (command.program in _FILTERS and any(redirect.writes for redirect in command.redirects))
        for word in command.operands
        for path in {Path(folder or context.workspace.root, native_path(word.text)) for folder in command.folders}
        if may_hold_secrets(path) and file_leaks(path, context.secrets)
    ]


def _place(command: Command, words: list[str], folder: str | Path) -> Path:
    """The folder that a git command works in, after its `-C` options."""
    own = Command(command.words[: len(command.words) - len(words)], command.folders)
    return Path(folder).joinpath(*own.values("-C")).resolve()


async def _leaks(command: Command, words: list[str], place: Path, context: RunContext) -> list[str]:
    top = next((folder for folder in (place, *place.parents) if os.path.lexists(folder / ".git")), None)
    base, adds = top or place, words[0] != "commit"
    # A message may be taken for a path, which then matches no file.
    places = (place / native_path(word) for word in words[1:] if not word.startswith("-") and word)
    named = [name_in(base, Path(os.path.normpath(path))) for path in places]
    takes_all = adds and (not named or not command.known or any(word.startswith(":") for word in words))
    takes_tracked = command.has("u", "update") if adds else command.has_argument("--all|-[a-z]*a[a-z]*")

    def is_named(path: str) -> bool:
        return takes_all or any(name in (".", path) or fnmatchcase(f"{path}/", f"{name}/*") for name in named)

    def untracked(paths: list[str]) -> list[str]:
        return [path for path in paths if is_named(path) and file_leaks(base / path, context.secrets)]

    def ignored_too() -> list[str]:
        files = (path for name in named for path in (base / name, *paths_below(base / name)))
        return untracked([name_in(base, path) for path in files if ".git" not in path.parts])

    if top is None:  # The line itself runs `git init`.
        return await asyncio.to_thread(lambda: untracked(["/".join(parts) for parts in walk(base, base, Event())]))
    if adds and command.has("f", "force") and (found := await asyncio.to_thread(ignored_too)):
        return found

    def is_taken(entry: Entry) -> bool:
        if entry.code == "??":
            return adds and not takes_tracked and is_named(entry.path)
        return is_named(entry.path) or (not adds and (takes_tracked or entry.code[0] != " "))

    workspace = Workspace(top)
    try:
        repository = await Repository.open(workspace, environment(context.config))
        entries = (await repository.status(every_file=True))[1]
        return await leaking(repository, list(filter(is_taken, entries)), context.secrets)
    finally:
        await workspace.close()
