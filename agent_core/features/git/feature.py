"""The tools git_status, git_diff and git_commit, and which files this session has changed and not yet committed."""

import asyncio
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec import Struct, structs
from pydantic import Field

from jace.agent_core.engine.feature import Feature
from jace.agent_core.errors import ToolError
from jace.agent_core.events import Event, SessionStarted, ToolFinished
from jace.agent_core.events.changes import FileChange, FilesChanged, blob_id, in_force
from jace.agent_core.events.display import Display
from jace.agent_core.events.features import Committed
from jace.agent_core.policy.action import Action
from jace.agent_core.secrets import commits
from jace.agent_core.text import one_line, some_message
from jace.agent_core.text.decoding import legible, readable
from jace.agent_core.text.language import Message, local, marked, plural, tr
from jace.agent_core.text.regex import regex
from jace.agent_core.tools.base import Arguments, RunContext, Tool, ToolResult
from jace.agent_core.workspace.git import Entry, Repository, without_headers
from jace.agent_core.workspace.shell import environment
from jace.agent_core.workspace.workspace import Workspace

_NAMED = 20
_FOOTER_ROOM = 500
_FILE_START = regex(rb"(?m)^(?=diff --)")
_DIFF_SIDE = regex(rb' "?[ab]/')

History = list[tuple[FileChange, bool]]
"""A file's changes in this session, oldest first, each with whether an agent is known to have made it.

It is empty for a file that a tool wrote while snapshots were off.
"""


async def open_repository(context: RunContext) -> Repository:
    return await Repository.open(context.workspace, environment(context.config))


async def _submodules(repository: Repository, context: RunContext) -> dict[str, Repository]:
    """The checked-out submodules at any depth, by their path and a slash. Each is read with its own precautions."""
    root, found = repository.workspace.root, {}
    if os.path.lexists(repository.top / ".gitmodules"):
        listed = await repository.run("ls-files", "--stage", "-z")
        for path in re.findall(r"(?:^|\0)160000 \w+ \d\t([^\0]+)", os.fsdecode(listed.output)):
            if os.path.lexists(root / path / ".git") and (root / path).resolve() == root / path:
                workspace = Workspace(root / path)
                workspace.sandbox = context.workspace.sandbox
                inner = await Repository.open(workspace, environment(context.config))
                if not inner.prefix:
                    found[f"{path}/"] = inner
                    found |= {f"{path}/{name}": each for name, each in (await _submodules(inner, context)).items()}
    return found


async def _changes_in(submodules: Mapping[str, Repository], every_file: bool) -> dict[str, list[Entry]]:
    """Each submodule's changes, with paths from the project."""
    return {
        folder: [Entry(entry.code, folder + entry.path) for entry in (await each.status(every_file))[1]]
        for folder, each in submodules.items()
    }


def _from_project(patch: bytes, folder: str) -> bytes:
    """A submodule's diff, with its files named as the project knows them."""

    def renamed(part: bytes) -> bytes:
        header, mark, hunks = part.partition(b"\n@@")
        return _DIFF_SIDE.sub(lambda side: side[0] + os.fsencode(folder), header) + mark + hunks

    return b"".join(map(renamed, _FILE_START.split(patch)))


def _name(path: str, context: RunContext) -> str:
    """A path's name in the project. Its last part is not resolved, since to git a link is a file of its own."""
    workspace, given = context.workspace, Path(path)
    real = workspace.resolve(path)
    if real != workspace.root and given.name != "..":
        real = workspace.resolve(str(given.parent)) / given.name
    if not real.is_relative_to(workspace.root):
        raise ToolError(
            "{path} is outside the project, where the git tools do not reach. Use a git command.", path=path
        )
    return workspace.name(real)


def _under(path: str, folder: str) -> bool:
    return folder == "." or f"{path}/".startswith(f"{folder}/")


def _shown(path: str) -> str:
    return legible(path).replace("\n", "\\n")


def _some(paths: Iterable[str]) -> Message:
    return some_message(sorted(set(map(_shown, paths))), _NAMED)


def _left_out(paths: Iterable[str], why: Message) -> Message:
    return Message("[Left out: {paths}, because {why}.]", paths=_some(paths), why=why)


def protected(entries: list[Entry], named: list[str], context: RunContext) -> list[str]:
    """The paths that need approval to be read. One that the call names has been through the gate."""
    paths = (entry.path for entry in entries if entry.path not in named)
    return [path for path in paths if not context.policy.may_read(str(context.workspace.root / path))]


class GitStatus(Tool[Arguments]):
    name = "git_status"
    verb = marked("Git status")
    description = "The branch, and the staged, unstaged and untracked files."
    arguments = Arguments
    effect = "read"
    on_demand = True

    async def preview(self, arguments: Arguments, context: RunContext) -> Display:
        return Display(verb=self.verb)

    async def run(self, arguments: Arguments, context: RunContext) -> ToolResult:
        repository = await open_repository(context)
        branch, entries = await repository.status()
        for inner in (await _changes_in(await _submodules(repository, context), every_file=False)).values():
            entries += inner
        limit = context.config.settings.tools.list_entries
        rows = [f"## {legible(branch)}", *(f"{entry.code} {_shown(entry.path)}" for entry in entries[:limit])]
        if not entries:
            rows.append("[Nothing to commit: the working tree is clean.]")
        elif entries[limit:]:
            rows.append(f"[{len(entries) - limit:,} more.]")
        note = plural("{n} change", "{n} changes", len(entries)) if entries else tr("clean")
        return ToolResult("\n".join(rows), Display(verb=self.verb, note=note))


class DiffArguments(Arguments):
    path: str | None = None
    staged: bool | None = None


class GitDiff(Tool[DiffArguments]):
    name = "git_diff"
    verb = marked("Git diff")
    description = "The unstaged changes, or the staged ones, of a path or the whole project."
    arguments = DiffArguments
    effect = "read"
    on_demand = True

    def action(self, arguments: DiffArguments) -> Action:
        return Action(self.name, self.effect, paths=(arguments.path or ".",))

    async def preview(self, arguments: DiffArguments, context: RunContext) -> Display:
        return Display(
            verb=self.verb, subject=f"{'--staged ' if arguments.staged else ''}{arguments.path or ''}".strip()
        )

    async def run(self, arguments: DiffArguments, context: RunContext) -> ToolResult:
        name, staged = _name(arguments.path or ".", context), bool(arguments.staged)
        repository = await open_repository(context)
        submodules = await _submodules(repository, context)
        inner = await _changes_in(submodules, every_file=True)
        own = (await repository.status(every_file=True))[1]
        entries = [entry for entry in chain(own, *inner.values()) if _under(entry.path, name)]
        if not entries and not os.path.lexists(context.workspace.root / name):
            raise ToolError("{name} does not exist. See git_status for the files that have changed.", name=name)
        changed = [entry for entry in entries if entry.code[not staged] not in " ?"]
        hidden = await asyncio.to_thread(protected, changed, [name], context)
        patch = b""
        for folder, each in {"": repository, **submodules}.items():
            if not set(inner.get(folder, own)).isdisjoint(changed):
                path = name.removeprefix(folder) if name.startswith(folder) else "."
                without = [other.removeprefix(folder) for other in hidden if other.startswith(folder)]
                patch += _from_project(await each.diff(path, staged, without), folder)
        room = context.room(context.config.settings.tools.output_characters) - _FOOTER_ROOM
        text = await asyncio.to_thread(lambda: "".join(map(readable, _FILE_START.split(patch[: room * 4 + 4]))))
        shown = text[:room].removesuffix("\n")
        rows = [shown or f"No {'staged' if staged else 'unstaged'} changes{' to show' if hidden else ''}."]
        if text[room:]:
            rows.append(f"[The diff was cut. Give one path at a time: {_some(entry.path for entry in changed)}]")
        if hidden:
            rows.append(f"[Left out, because reading them needs approval: {_some(hidden)}]")
        if not staged and (untracked := [entry.path for entry in entries if entry.code == "??"]):
            rows.append(f"[Untracked, so not in the diff: {_some(untracked)}]")
        if not staged and not shown and any(entry.code[0] not in " ?" for entry in entries):
            rows.append("[There are staged ones: set staged.]")
        subject = (await self.preview(arguments, context)).subject
        body = without_headers("\n".join(rows))
        display = Display(
            verb=self.verb, subject=subject, note=plural("{n} file", "{n} files", len(changed)), kind="diff", body=body
        )
        return ToolResult("\n".join(rows), display)


class CommitArguments(Arguments):
    message: str
    paths: list[str] | None = Field(default=None, description="Default: the files that this session changed")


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
            lines += [f"  {_shown(path)}: {why}" for path, why in chosen.doubts.items()]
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
        return ToolResult(
            "\n".join([said, f"[Committed: {_some(paths)}]", *map(str, chosen.all_notes)]).strip(), display
        )

    async def choose(self, arguments: CommitArguments, context: RunContext) -> Chosen:
        if not arguments.message.strip() or "\0" in arguments.message:
            raise ToolError("The message is empty or holds a NUL character. Say what the commit does.")
        repository = await open_repository(context)
        repository.require_idle()
        # Neither a nested repository nor a file that was staged and then deleted is a change to commit.
        everything = (await repository.status(every_file=True))[1]
        changes = [entry for entry in everything if entry.code != "AD" and not entry.path.endswith("/")]
        named = [_name(path, context) for path in arguments.paths or ()]
        histories = self._session_files()
        if named:
            entries = [entry for entry in changes if any(_under(entry.path, name) for name in named)]
            idle = [name for name in named if not any(_under(entry.path, name) for entry in entries)]
            if absent := [name for name in idle if not os.path.lexists(context.workspace.root / name)]:
                raise ToolError(
                    "Nothing was committed, because there is no {absent}. See git_status.", absent=_some(absent)
                )
        else:
            entries, idle = [entry for entry in changes if legible(entry.path) in histories], []
        inner = chain(*(await _changes_in(await _submodules(repository, context), every_file=True)).values())
        apart = [
            entry.path
            for entry in inner
            if (any(_under(entry.path, name) for name in named) if named else legible(entry.path) in histories)
        ]
        hidden = await asyncio.to_thread(protected, entries, named, context)
        leaks = await commits.leaking(repository, entries, context.secrets)
        left_out = {
            Message("they are unchanged or ignored"): [
                name for name in idle if not any(_under(path, name) for path in apart)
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


def _left_unchanged(display: Display) -> bool:
    # An older log has only the note.
    return display.unchanged or display.note == "unchanged"


def row_of(entry: Entry) -> str:
    """A file's line in the list of what a commit takes."""
    name = _shown(entry.path)
    if "D" in entry.code:
        return tr("deleted  {name}", name=name)
    return tr("new      {name}" if {"A", "?"} & set(entry.code) else "changed  {name}", name=name)


class GitTools(Feature):
    routine = (ToolFinished,)

    def __init__(self) -> None:
        self._root = Path()
        self._records: list[FilesChanged] = []
        self._written: set[str] = set()
        """The files that were written, which is all that is known while snapshots are off."""

    def tools(self) -> Sequence[Tool[Any]]:
        return [GitStatus(), GitDiff(), GitCommit(self.uncommitted)]

    def apply(self, event: Event) -> None:
        match event:
            case SessionStarted():
                self._root, self._records, self._written = Path(event.project), [], set()
            case FilesChanged():
                self._records.append(event)
            case ToolFinished(effect="write", status="ok", display=display) if not _left_unchanged(display):
                made = (Path(path) for path in event.seen if Path(path).is_relative_to(self._root))
                self._written |= {file.path for file in display.files or [display]}
                self._written |= {path.relative_to(self._root).as_posix() for path in made if not display.files}
            case Committed():
                # What the user does to these files from now on is not the session's.
                gone = set(event.paths)
                self._written -= gone
                self._records = [
                    structs.replace(record, files=tuple(f for f in record.files if legible(f.exact_path) not in gone))
                    for record in self._records
                ]

    def uncommitted(self) -> dict[str, History]:
        histories: dict[str, History] = {}
        for record in in_force(self._records):
            for change in () if record.reverts else record.files:
                histories.setdefault(legible(change.exact_path), []).append((change, not record.unclear))
        recorded = {file.path for record in self._records for file in record.files}
        return {path: [] for path in self._written - recorded} | histories
