"""The tool git_commit, and which files a commit takes."""

import asyncio
import os
import re
from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from jace.agent_core.errors import ToolError
from jace.agent_core.events.changes import FileChange, blob_id
from jace.agent_core.events.display import Display
from jace.agent_core.events.features import Committed
from jace.agent_core.features.git.reading import (
    changes_in,
    is_under,
    open_repository,
    open_submodules,
    project_name,
    protected,
    shown_path,
    some_paths,
)
from jace.agent_core.policy.action import Action
from jace.agent_core.secrets import commits
from jace.agent_core.text import one_line
from jace.agent_core.text.decoding import legible
from jace.agent_core.text.language import Message, local, marked, plural, tr
from jace.agent_core.tools.arguments import Arguments
from jace.agent_core.tools.base import RunContext, Tool, ToolResult
from jace.agent_core.workspace.git import Entry, Repository

History = list[tuple[FileChange, bool]]
"""A file's changes in this session, oldest first, each with whether an agent is known to have made it.

It is empty for a file that a tool wrote while snapshots were off.
"""


class CommitArguments(Arguments, frozen=True):
    message: str
    paths: Annotated[list[str], Meta(description="Default: the files that this session changed")] | None = None


class Chosen(Struct, frozen=True):
    """What a commit would take, and what it leaves out."""

    repository: Repository
    entries: list[Entry]
    doubts: dict[str, str]
    """By path, why a file that is left out may hold the user's changes."""
    notes: list[Message]
    """Notes on what else is left out."""
    named: bool

    @property
    def all_notes(self) -> list[Message]:
        why = Message("the user may have changed them; name each file only if all of its changes belong in the commit")
        return self.notes + ([_left_out(self.doubts, why)] if self.doubts else [])

    def require_some(self) -> None:
        if not self.entries:
            first = Message(
                "Nothing to commit."
                if self.named or self.all_notes
                else "Nothing to commit. No file that this session changed differs from HEAD. Name others in paths."
            )
            raise ToolError(Message.joined("\n", [first, *self.all_notes]))


class GitCommit(Tool[CommitArguments]):
    name = "git_commit"
    verb = marked("Commit")
    description = "Commit files, staged or not. Whatever else the user has staged stays staged. Hooks run."
    arguments = CommitArguments
    effect = "commit"
    on_demand = True

    def __init__(self, session_files: Callable[[], Mapping[str, History]]) -> None:
        self._session_files = session_files

    def action(self, arguments: CommitArguments) -> Action:
        return Action(self.name, self.effect, paths=tuple(arguments.paths or ()))

    async def preview(self, arguments: CommitArguments, context: RunContext) -> Display:
        chosen = await self.choose(arguments, context)
        if not (chosen.doubts and context.asker.answers == "ask"):
            chosen.require_some()
        rows = {entry.path: row_of(entry) for entry in chosen.entries}
        lines = [arguments.message.strip(), "", *rows.values(), *map(local, chosen.notes)]
        take_all = None
        if chosen.doubts:
            lines += ["", tr("Left out unless you take all, because you may be the author:")]
            lines += [f"  {shown_path(path)}: {why}" for path, why in chosen.doubts.items()]
            take_all = {"message": arguments.message, "paths": [*rows, *chosen.doubts]}
        note = Message.plural("{n} file", "{n} files", len(rows))
        if chosen.doubts:
            note = Message("{files}, {n:,} left out", files=note, n=len(chosen.doubts))
        display = Display(verb=self.verb, subject=_title(arguments), body="\n".join(lines), take_all=take_all)
        return display.worded(note=note)

    async def run(self, arguments: CommitArguments, context: RunContext) -> ToolResult:
        # Two commits at once would each be built on the same parent, and the second would take back the first.
        async with context.workspace.lock(context.workspace.root / ".git"):
            chosen = await self.choose(arguments, context)
            chosen.require_some()
            repository, entries = chosen.repository, chosen.entries
            said = await repository.commit(arguments.message, entries, context.config.settings.tools.commit_timeout)
            commit = await repository.head()
        paths = tuple(sorted({legible(entry.path) for entry in entries}))
        context.emit(Committed(commit=commit, paths=paths))
        size = plural("{n} file", "{n} files", len(paths))
        display = Display(verb=self.verb, subject=_title(arguments), note=f"{commit[:7]} · {size}")
        committed = Message("[Committed: {paths}]", paths=some_paths(paths))
        text = Message.joined("\n", [said, committed, *chosen.all_notes]).changed(str.strip)
        return ToolResult(str(text), display, local_text=text.translation)

    async def choose(self, arguments: CommitArguments, context: RunContext) -> Chosen:
        if not arguments.message.strip() or "\0" in arguments.message:
            raise ToolError("The message is empty or holds a NUL character. Say what the commit does.")
        repository = await open_repository(context)
        repository.require_idle()
        # Neither a nested repository nor a file that was staged and then deleted is a change to commit.
        everything = (await repository.status(every_file=True))[1]
        changes = [entry for entry in everything if entry.code != "AD" and not entry.path.endswith("/")]
        named = [project_name(path, context) for path in arguments.paths or ()]
        histories = self._session_files()
        if named:
            entries = [entry for entry in changes if any(is_under(entry.path, name) for name in named)]
            idle = [name for name in named if not any(is_under(entry.path, name) for entry in entries)]
            if absent := [name for name in idle if not os.path.lexists(context.workspace.root / name)]:
                raise ToolError(
                    "Nothing was committed, because there is no {absent}. See git_status.", absent=some_paths(absent)
                )
        else:
            entries, idle = [entry for entry in changes if legible(entry.path) in histories], []
        inner = chain(*(await changes_in(await open_submodules(repository, context), every_file=True)).values())
        apart = [
            entry.path
            for entry in inner
            if (any(is_under(entry.path, name) for name in named) if named else legible(entry.path) in histories)
        ]
        hidden = await asyncio.to_thread(protected, entries, named, context)
        leaks = await commits.leaking(repository, entries, context.secrets)
        left_out = {
            Message("they are unchanged or ignored"): [
                name for name in idle if not any(is_under(path, name) for path in apart)
            ],
            Message("they are in a submodule; commit them there with a git command"): apart,
            Message("they may hold secrets; name them to commit them"): [path for path in hidden if path not in leaks],
            Message("they hold a secret. If it belongs in the repository, the user can commit it"): leaks,
        }
        notes = [_left_out(paths, why) for why, paths in left_out.items() if paths]
        entries = [entry for entry in entries if entry.path not in hidden and entry.path not in leaks]
        # A file that is named itself is meant whole. A folder's name says nothing of who changed what is in it.
        unnamed = {entry.path: histories.get(legible(entry.path), []) for entry in entries if entry.path not in named}
        doubts = await _doubts(repository, unnamed, whole_files=bool(named))
        return Chosen(repository, [entry for entry in entries if entry.path not in doubts], doubts, notes, bool(named))


async def _doubts(repository: Repository, histories: Mapping[str, History], whole_files: bool) -> dict[str, str]:
    """By path, why a commit may take someone else's work. `whole_files` accepts what was done outside any call."""
    doubts = {}
    listed = await repository.run("ls-tree", "-r", "-z", "HEAD")
    stored = {path: blob for blob, path in re.findall(r" (\w+)\t([^\0]+)", os.fsdecode(listed.output))}
    for path, history in histories.items():
        if not history or (whole_files and all(known for _, known in history)):
            continue
        earlier = await asyncio.to_thread(_own_bases, repository.workspace.root / path, history)
        if not (stored.get(path, "") in earlier or (earlier and await _is_committed(repository, path, earlier))):
            known = any(known for _, known in history)
            doubts[path] = (
                tr("it also has changes that may be yours") if known else tr("a program was running as it changed")
            )
    return doubts


def _own_bases(path: Path, history: History) -> list[str]:
    """The ids of the versions from which only known changes of agents lead to the file as it is. Empty is no file."""
    try:
        blob = blob_id(os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes())
    except OSError:
        blob = ""
    bases = []
    for change, known in reversed(history):
        if not known or (change.after.blob if change.after else "") != blob:
            break
        bases.append(blob := change.before.blob if change.before else "")
    return bases


async def _is_committed(repository: Repository, path: str, blobs: list[str]) -> bool:
    """Whether HEAD has one of these versions under another id, as with other line ends, a filter or SHA-256."""
    for form in ("blob", "--filters"):
        found = await repository.run("cat-file", form, f"HEAD:./{path}")
        if found.code != 0:
            return False
        if not {blob_id(found.output), blob_id(found.output.replace(b"\n", b"\r\n"))}.isdisjoint(blobs):
            return True
    return False


def _title(arguments: CommitArguments) -> str:
    return one_line(arguments.message.strip().partition("\n")[0])


def _left_out(paths: Iterable[str], why: Message) -> Message:
    return Message("[Left out: {paths}, because {why}.]", paths=some_paths(paths), why=why)


def row_of(entry: Entry) -> str:
    """A file's line in the list of what a commit takes."""
    name = shown_path(entry.path)
    if "D" in entry.code:
        return tr("deleted  {name}", name=name)
    return tr("new      {name}" if {"A", "?"} & set(entry.code) else "changed  {name}", name=name)
