"""What write_file and edit_file share: a change is planned, shown as a diff, and written to all its files or none."""

import asyncio
import contextlib
import errno
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct, structs

from jace.agent_core.errors import ToolError
from jace.agent_core.events.display import Display
from jace.agent_core.events.forms import Field
from jace.agent_core.events.questions import Choice, Form, Option
from jace.agent_core.text import one_line, some_message
from jace.agent_core.text.decoding import Guess, fits
from jace.agent_core.text.language import Message, tr
from jace.agent_core.text.regex import regex
from jace.agent_core.tools.base import A, RunContext, Tool, ToolResult
from jace.agent_core.workspace import files, notebooks
from jace.agent_core.workspace.diffs import Diff, unified
from jace.agent_core.workspace.encoding import (
    Confirmed,
    Encoding,
    Hints,
    added_text,
    decode,
    encoding_after,
    hints_for,
    is_wide,
    named,
    remember,
)
from jace.agent_core.workspace.walk import MOST_DEPTH

_NAMED = 3
_MOST_WITH_LINES = 12
_TRIES = 100
"""How often a write is tried. Each try that fails means that another process wrote a file meanwhile."""
_OTHER = "other"
_OFFERED = 6
_WORDS = regex(r"[A-Za-z]{0,10}(?:[^\x00-\x7f]+[A-Za-z]{0,10})+")


class Plan(Struct, frozen=True):
    """What a call does to one file."""

    path: Path
    before: bytes | None
    after: bytes
    display: Display
    report: str
    known: bool
    """Whether the model will know the whole of the new content."""
    routine: bool = False
    """Whether its report only says where the file was edited."""
    surprising: bool = False
    """Whether a replacement reached into longer words."""
    broken: bool = False
    """Whether it has left a new syntax error."""


class Written(ToolResult, frozen=True, kw_only=True):
    """The result of a call that changed files, for the hooks that check them."""

    plans: tuple[Plan, ...]


class FileChange(Tool[A]):
    """A tool that writes files. `run` plans again under their locks, as they may have changed since the preview."""

    effect = "write"

    @abstractmethod
    def plan(self, arguments: A, context: RunContext) -> list[Plan]:
        """What the call would do to each real file."""

    async def preview(self, arguments: A, context: RunContext) -> Display:
        plans = await self._confirmed_plan(arguments, context)
        return joined([plan.display for plan in _changing(plans) or plans])

    async def _confirmed_plan(self, arguments: A, context: RunContext) -> list[Plan]:
        """The plans, once the user has been asked about each encoding that they depend on."""
        for path in self.action(arguments).paths:
            if context.workspace.locate(path)[1].count("/") > MOST_DEPTH:
                raise ToolError(
                    "Nothing was written, because {name} is over {most} folders deep. Use a command there.",
                    name=Path(path).name,
                    most=MOST_DEPTH,
                )
        asked = set[str]()
        while True:
            try:
                return await asyncio.to_thread(self.plan, arguments, context)
            except UnconfirmedEncoding as unconfirmed:
                if unconfirmed.file in asked:
                    raise
                asked.add(unconfirmed.file)
                await confirm(unconfirmed, str(arguments.as_values()), context)

    async def _write(self, arguments: A, context: RunContext) -> list[Plan]:
        for _ in range(_TRIES):
            plans = await self._confirmed_plan(arguments, context)
            names = some_message([plan.display.path for plan in plans], _NAMED)
            try:
                changes = [(plan.path, plan.before, plan.after) for plan in _changing(plans)]
                await context.workspace.write_together(changes, context.config)
            except files.Changed:
                continue
            except files.NotWritten as failure:
                full = failure.error.errno in (errno.ENOSPC, errno.EDQUOT)
                advice = Message("Ask the user to free some space.") if full else Message("Tell the user.")
                others = Message(" No other file was changed.") if len(plans) > 1 else ""
                name, why = context.workspace.name(failure.path), Message.detail(failure.error)
                raise ToolError(
                    "{name} was not written: {why}.{others} {advice}", name=name, why=why, others=others, advice=advice
                ) from None
            return plans
        raise ToolError(
            "Another program keeps changing {names}, so nothing was written. Try again once it has ended.", names=names
        )

    async def run(self, arguments: A, context: RunContext) -> ToolResult:
        workspace = context.workspace
        async with contextlib.AsyncExitStack() as locks:
            for path in sorted(set(map(workspace.resolve, self.action(arguments).paths))):
                await locks.enter_async_context(workspace.lock(path))
            plans = await self._write(arguments, context)
        seen = {}
        for plan in (plan for plan in plans if plan.known):
            seen[plan.path] = files.digest(plan.after)
            workspace.remember(seen[plan.path], plan.after)
        report = _report(plans)
        if changed := _changing(plans):
            display, surprising = joined([plan.display for plan in changed]), any(plan.surprising for plan in plans)
            return Written(report, display, surprising=surprising, seen=seen, plans=changed)
        shown = joined([plan.display for plan in plans])
        shown = structs.replace(shown, verb=self.verb, kind="text", body="", files=(), unchanged=True)
        return ToolResult(report, shown.worded(note=Message("unchanged")), seen=seen)


def _report(plans: list[Plan]) -> str:
    """The text for the model. Of many files that were edited as asked it has only the names, by folder."""
    routine = [plan for plan in plans if plan.routine]
    if len(routine) <= _MOST_WITH_LINES:
        return "\n".join(plan.report for plan in plans)
    folders: dict[str, list[str]] = {}
    for plan in routine:
        folder, _, name = plan.display.path.rpartition("/")
        folders.setdefault(folder or ".", []).append(name)
    added, removed = sum(plan.display.added for plan in routine), sum(plan.display.removed for plan in routine)
    head = f"Edited {len(routine)} files (+{added} -{removed} lines):"
    rows = (f"{folder}/: {', '.join(names)}" for folder, names in folders.items())
    return "\n".join([head, *rows, *(plan.report for plan in plans if not plan.routine)])


def _changing(plans: list[Plan]) -> tuple[Plan, ...]:
    return tuple(plan for plan in plans if plan.after != plan.before)


def diff_display(verb: str, name: str, diff: Diff) -> Display:
    return Display(
        verb=verb,
        subject=name,
        note=f"+{diff.added} −{diff.removed}",
        kind="diff",
        body=diff.body,
        path=name,
        added=diff.added,
        removed=diff.removed,
    )


def joined(displays: Sequence[Display]) -> Display:
    """The diffs of a call's files as one, each under a heading."""
    if len(displays) == 1:
        return displays[0]
    added, removed = sum(each.added for each in displays), sum(each.removed for each in displays)
    sections = (f"{each.verb} {one_line(each.path, 4096)}  {each.in_english().note}\n{each.body}" for each in displays)
    return Display(
        verb="Edit",
        note=f"+{added} −{removed}",
        kind="diff",
        body="\n".join(section.removesuffix("\n") for section in sections),
        added=added,
        removed=removed,
        files=tuple(structs.replace(each, body="") for each in displays),
    ).worded(subject=some_message([each.path for each in displays], _NAMED))


class File(Struct, frozen=True):
    """A file as a change finds it. One that does not exist has no `data` and an empty `text`."""

    path: Path
    name: str
    data: bytes | None
    text: str
    encoding: Encoding
    hints: Hints
    as_cells: bool = False
    """Whether it is a notebook, in which case `text` is its cells."""

    @staticmethod
    def load(path: Path, name: str, limit: int, context: RunContext) -> "File":
        data, hints = files.load(path, name, limit), hints_for(path, context.config)
        if (cells := notebooks.shown(data or b"", name, context.secrets.mask)) is not None:
            return File(path, name, data, cells, Encoding(), hints, as_cells=True)
        return File(path, name, data, *decode(data or b"", name, hints), hints)

    def diff(self, new: str, after: bytes, context: RunContext) -> Diff:
        """The diff of the change to the text `new`, which `after` holds."""
        if self.as_cells and (cells := notebooks.shown(after, self.name, context.secrets.mask)) is not None:
            return unified(notebooks.for_diff(self.text), notebooks.for_diff(cells))
        return unified(self.text, new)

    def encode(self, new: str, context: RunContext, whole: bool = False) -> tuple[bytes, str]:
        """The bytes that hold `new`, and what else the model should know of the write. Raises if it is not safe.

        Only a change that is not to the `whole` file may leave a broken notebook broken, since it may take several.
        """
        from jace.agent_core.workspace.placeholders import refuse_placeholders

        refuse_placeholders(self.text, new, self.name, context.secrets.mask)
        if self.as_cells or (whole and notebooks.is_notebook(self.name)):
            after, notes = notebooks.saved(self.data, new, self.name)
        else:
            after, notes = self._encoded(new, context)
        if self.data is not None and self.path.stat().st_nlink > 1:
            notes += " It was a hard link, and is a file of its own now: its other names keep the old content."
        return after, notes

    def _encoded(self, new: str, context: RunContext) -> tuple[bytes, str]:
        old, name, encoding = self.text, self.name, self.encoding
        target, converts = encoding_after(old, new, encoding, name, self.hints)
        notes = (
            [f" Its encoding is {target.name} now, as its declaration asks."] if target is not encoding and old else []
        )
        if (encoding.guess or self.hints.problem) and (added := added_text("" if converts else old, new)):
            if self.hints.problem:
                raise ToolError(
                    "{name} was not changed, because its encoding is not known. {problem}",
                    name=name,
                    problem=self.hints.problem,
                )
            if encoding.guess and needs_answer(encoding.guess, added, context):
                raise UnconfirmedEncoding(name, self.data or b"", encoding.guess, added)
            notes.append(f" Its encoding was taken to be {encoding.name}, which is a guess.")
        return (target if converts else encoding).encode(new, name), "".join(notes)


def utf8(text: str, argument: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise ToolError(
            "{argument} holds half a character, {text!a}. Send the whole one.",
            argument=argument,
            text=text[error.start],
        ) from None


class UnconfirmedEncoding(ToolError):
    """Raised when a change would put `text` into a file whose encoding is only a guess."""

    def __init__(self, file: str, data: bytes, guess: Guess, text: str) -> None:
        super().__init__(
            Message(
                "{file} was not changed. It is not UTF-8, and {name} is only a guess at its encoding, so "
                "{text!r} could be written as the wrong bytes. Keep to ASCII, or tell the user: they can confirm "
                "the encoding in an interactive session, or declare it with charset in .editorconfig.",
                file=file,
                name=guess.name,
                text=one_line(text, 40),
            )
        )
        self.file, self.data, self.guess, self.text = file, data, guess, text


def needs_answer(guess: Guess, text: str, context: RunContext) -> bool:
    """Whether to ask. `--yes` accepts a guess only if all likely encodings spell `text` alike."""
    if context.asker.answers not in ("yes", "yes-or-ask"):
        return True
    return len({text.encode(name, "replace") for name in (guess.name, *guess.rivals)}) > 1


async def confirm(unconfirmed: UnconfirmedEncoding, sent: str, context: RunContext) -> None:
    """Store the user's answer for the project. Raises `ToolError` if the call, which holds `sent`, must stop."""
    guess = unconfirmed.guess
    if not context.asker.attended:
        raise unconfirmed
    chosen = await _ask(unconfirmed, context)
    await asyncio.to_thread(remember, Confirmed(unconfirmed.file, guess.name, not guess.rivals, chosen), context.config)
    misread = set(unconfirmed.data.decode(guess.name, "replace")) - set(unconfirmed.data.decode(chosen, "replace"))
    if any(not character.isascii() for character in misread.intersection(sent)):
        raise ToolError(
            "The user says that {file} is {chosen}, not {name}, so you were shown wrong characters. Nothing "
            "was changed. Read it again, then repeat the change.",
            file=unconfirmed.file,
            chosen=chosen,
            name=guess.name,
        )


async def _ask(unconfirmed: UnconfirmedEncoding, context: RunContext) -> str:
    guess = unconfirmed.guess
    others = (name for name in ("cp1252", "gbk", *guess.rivals) if fits(unconfirmed.data, name))
    names = list(dict.fromkeys([guess.name, *guess.rivals[:2], *others]))[:_OFFERED]
    options = [Option(value=name, label=name, note=_sample(unconfirmed.data, name)) for name in names]
    choice = Choice(
        topic="encoding",
        title=tr("Which encoding reads {file} right? It is kept for this project", file=unconfirmed.file),
        options=(*options, Option(value=_OTHER, label=tr("Another…"))),
        current=guess.name,
    )
    answer = await context.asker.ask(choice, context.emit)
    label, problem = answer.text or guess.name, ""
    while answer.choice == "yes":
        if label != _OTHER:
            found = named(label)
            if found and not is_wide(found.name) and (found.name in names or fits(unconfirmed.data, found.name)):
                return found.name
            problem = (
                tr("{file} is not valid {label}.", file=unconfirmed.file, label=label)
                if found
                else tr("{label} is not a known encoding.", label=label)
            )
        field = Field(
            name="encoding", label=tr("Encoding"), description=tr("Such as big5 or iso-8859-15"), required=True
        )
        form = Form(title=tr("The encoding of {file}", file=unconfirmed.file), text=problem, fields=(field,))
        answer = await context.asker.ask(form, context.emit)
        if not (label := str((answer.data or {}).get("encoding", ""))):
            break
    raise unconfirmed


def _sample(data: bytes, name: str) -> str:
    """A few of the file's non-ASCII words, as this encoding reads them."""
    lines = [line for line in data.split(b"\n") if not line.isascii()][:5]
    return one_line(" ".join(_WORDS.findall(b"\n".join(lines).decode(name, "replace"))), 40)
