"""The tool edit_file: replaces exact text in one file, in several, or in all that fit a glob."""

import asyncio
import contextlib
import re
from functools import cached_property
from pathlib import Path
from threading import Event
from typing import Annotated, Literal

from msgspec import Meta, structs
from msgspec.structs import replace

from jace.agent_core.errors import ToolError
from jace.agent_core.events.messages import ToolSchema
from jace.agent_core.llm.schemas import portable
from jace.agent_core.llm.tool_aliases import Values
from jace.agent_core.policy.action import Action
from jace.agent_core.secrets.secrets import Secrets
from jace.agent_core.settings.redact import MASK
from jace.agent_core.text import some, some_message
from jace.agent_core.text.language import Message, marked, noted
from jace.agent_core.text.regex import regex
from jace.agent_core.tools.arguments import Arguments, Unlisted
from jace.agent_core.tools.base import RunContext
from jace.agent_core.tools.builtin.file_change import File, FileChange, Plan, UnconfirmedEncoding, diff_display, utf8
from jace.agent_core.workspace import edits, files, notebooks, pdfs
from jace.agent_core.workspace.diffs import unified
from jace.agent_core.workspace.encoding import decode, hints_for
from jace.agent_core.workspace.globs import matcher
from jace.agent_core.workspace.paging import without_numbers
from jace.agent_core.workspace.walk import missing, stop_on_exit, walk

_TOKEN = regex("[\U0010f000-\U0010fffd][\U000f0000-\U000fefff]")
_LISTED = 6
_QUOTED_CHARACTERS = 12_000
_MOST_FILES = 200


class Cell(Arguments, frozen=True):
    """The notebook cell that `new_string` replaces or comes after, or that is deleted."""

    id: str = ""
    mode: Literal["replace", "insert", "delete"] = "replace"
    kind: Literal["code", "markdown", "raw"] | None = None


class Edit(Arguments, frozen=True, kw_only=True):
    path: str = ""
    old_string: str
    new_string: str
    replace_all: bool | None = None
    expected_replacements: Unlisted[Annotated[int, Meta(gt=0)]] = None
    cell: Unlisted[Cell] = None


class EditArguments(Arguments, frozen=True):
    path: str | None = None
    old_string: Unlisted[str] = None
    new_string: Unlisted[str] = None
    replace_all: Unlisted[bool] = None
    expected_replacements: Unlisted[Annotated[int, Meta(gt=0)]] = None
    cell: Unlisted[Cell] = None
    edits: list[Edit] | None = None

    def __post_init__(self) -> None:
        options = self.replace_all or self.expected_replacements or self.cell
        if self.edits and (self.old_string or self.new_string or options):
            raise ValueError(noted("give either edits, or old_string and new_string with their options"))
        if not self.edits and (self.old_string is None or self.new_string is None):
            raise ValueError(noted("old_string and new_string are required"))
        if not (self.path or (self.edits and self.edits[0].path)):
            raise ValueError(noted("path is required"))

    def each(self) -> list[Edit]:
        """The edits in order, each with a path: its own, or else that of the edit before it, or else the call's."""
        done: list[Edit] = []
        for edit in self.edits or [Edit.read(self.as_values())]:
            done.append(replace(edit, path=edit.path or (done[-1].path if done else self.path)))
        return done


class EditFile(FileChange[EditArguments]):
    name = "edit_file"
    description = (
        "Replace exact text in any files, all edits or none. Keep old_string short but unique; empty creates a file. "
        "An edit's path defaults to the previous. For many files: replace_all with a glob path."
    )
    arguments = EditArguments
    verb = marked("Edit")

    @cached_property
    def schema(self) -> ToolSchema:
        whole = portable(super().schema)
        # A small model leaves out whatever is optional, so the first file is asked for.
        return structs.replace(whole, parameters=whole.parameters | {"required": ["path", "edits"]})

    def action(self, arguments: EditArguments) -> Action:
        return Action(self.name, self.effect, paths=tuple(dict.fromkeys(edit.path for edit in arguments.each())))

    async def name_each_file(self, arguments: EditArguments, context: RunContext) -> tuple[Values, str] | None:
        root, given, note = context.workspace.root, arguments.each(), ""
        meant = [replace(edit, path=files.respelled(edit.path, root)) for edit in given]
        if any(_is_glob(edit.path, root) for edit in meant):
            with stop_on_exit() as stop:
                meant, note = await asyncio.to_thread(_expand_globs, meant, context, stop)
        return None if meant == given else ({"edits": [edit.as_values() for edit in meant]}, note)

    def plan(self, arguments: EditArguments, context: RunContext) -> list[Plan]:
        """Work out the change to each file. It reports every edit that fails, so that one more try is enough."""
        wanted, targets, problems = (
            arguments.each(),
            dict[Path, _Target | None](),
            list[tuple[str | Message, ToolError]](),
        )
        for number, edit in enumerate(wanted, 1):
            path, name = context.workspace.locate(edit.path)
            try:
                if path not in targets:
                    targets[path] = None  # A file that cannot be opened is reported once.
                    targets[path] = _Target(path, name, edit, context)
                # In a list, an edit that changes nothing is not worth sending all the others again.
                idle = len(wanted) > 1 and edit.old_string and edit.old_string == edit.new_string
                if (target := targets[path]) and not idle:
                    target.apply(edit)
            except ToolError as error:
                problems.append((Message("Edit {number}: ", number=number), error))
        plans, unconfirmed_files = [], []
        for target in filter(None, targets.values()):
            try:
                plans.append(target.plan(marked("Create") if len(targets) > 1 and target.creates else self.verb))
            except UnconfirmedEncoding as unconfirmed:
                unconfirmed_files.append(unconfirmed)
            except ToolError as error:
                problems.append(("", error))
        if problems:
            raise problems[0][1] if len(wanted) == 1 else _failure(problems, len(wanted), context)
        if unconfirmed_files:
            raise unconfirmed_files[0]
        return plans


def _failure(problems: list[tuple[str | Message, ToolError]], total: int, context: RunContext) -> ToolError:
    room, rows = context.room(_QUOTED_CHARACTERS), list[Message]()
    for label, error in problems:
        room -= len(str(error))
        said = error.finding if isinstance(error, edits.NoMatch) and room <= 0 and rows else error
        rows.append(Message.joined("", [label, said]))
    head = Message("None of the {total} edits was made. Fix these, and send all again.", total=total)
    return ToolError(Message.joined("\n", [head, *rows]))


class _Target:
    """One file's text, as the edits so far leave it."""

    def __init__(self, path: Path, name: str, first: Edit, context: RunContext) -> None:
        self._file = File.load(path, name, context.config.settings.tools.edit_bytes, context)
        self._context, self._text = context, self._file.text
        self._done: list[edits.Edited] = []
        self._repeated = False
        self._longer_words: list[str] = []
        self.creates = self._file.data is None
        if self.creates and "*" in first.path:
            raise ToolError("{path} is no file. A glob needs replace_all and an old_string.", path=first.path)
        if self.creates and first.old_string:
            absent = missing(path, name, context.workspace.root, context.policy.may_read)
            raise ToolError("{absent} To create it, leave old_string empty.", absent=absent)
        if self.creates and first.path.endswith("/"):
            raise ToolError("{path} names a folder. Give a file's path; its folders are made for it.", path=first.path)

    def apply(self, edit: Edit) -> None:
        context, text = self._context, self._text
        if cell := edit.cell:
            if not self._file.as_cells:
                raise ToolError(
                    "{name} is not a notebook that can be read as cells. Edit its text.", name=self._file.name
                )
            changed = notebooks.with_cell(text, cell.id, cell.mode, cell.kind or "", edit.new_string)
            edited = edits.Edited(context.secrets.restore(changed, text) if MASK in edit.new_string else changed, 1)
        elif edit.old_string or text:
            edited = _replace(text, edit, self._file, context)
        else:
            if len(utf8(edit.new_string, "new_string")) > (limit := context.config.settings.tools.write_bytes):
                raise ToolError(
                    "{name} would be over {size}. Generate it with a command.",
                    name=self._file.name,
                    size=files.size(limit),
                )
            edited = edits.Edited(context.secrets.restore(edit.new_string, ""), 1)
        if edit.replace_all or edited.count > 1:
            self._repeated = True
            if re.fullmatch(r"\w+", edit.old_string) and context.policy.may_read(str(self._file.path)):
                words = re.findall(r"\w+", context.secrets.mask(text))
                self._longer_words += [word for word in words if edit.old_string in word and word != edit.old_string]
        self._text = edited.text
        self._done.append(edited)

    def plan(self, verb: str) -> Plan:
        """The change to this file. Its report has only what the model cannot know."""
        file = self._file
        known = file.data is None or self._context.seen.get(file.path) == files.digest(file.data)
        if file.data is not None and self._text == file.text:
            display = diff_display(verb, file.name, unified("", ""))
            return Plan(file.path, file.data, file.data, display, noted("{name} is unchanged.", name=file.name), known)
        after, notes = file.encode(self._text, self._context)
        display = diff_display(verb, file.name, diff := file.diff(self._text, after, self._context))
        lines = ",".join(map(str, diff.lines[:_LISTED])) + (",…" if len(diff.lines) > _LISTED else "")
        report = f"Created {file.name}" if self.creates else f"Edited {file.name}:{lines}"
        places, inside = sum(each.count for each in self._done), some(list(dict.fromkeys(self._longer_words)), _LISTED)
        if inside or (self._repeated and places != len(diff.lines[:_LISTED])):
            report += f" ({places:,} replaced{inside and f', also inside {inside}'})"
        if ignored := ", ".join(dict.fromkeys(edited.ignored for edited in self._done if edited.ignored)):
            notes = f" old_string matched only apart from {ignored}; the file's own style was kept.{notes}"
        routine = not (self.creates or inside or notes)
        return Plan(
            file.path, file.data, after, display, report + (notes and f".{notes}"), known, routine, bool(inside)
        )


def _replace(text: str, edit: Edit, file: File, context: RunContext) -> edits.Edited:
    limit, name = context.config.settings.tools.edit_bytes, file.name
    growth, expected = len(utf8(edit.new_string, "new_string")), edit.expected_replacements
    every = bool(edit.replace_all) or (expected or 1) > 1
    if every and edit.old_string and _outgrows(text, edit.old_string, growth, limit, context.secrets):
        raise ToolError(
            "This edit would make {name} larger than {size}. Narrow old_string.", name=name, size=files.size(limit)
        )
    sought, wanted = without_numbers(text, *map(file.encoding.as_decoded, (edit.old_string, edit.new_string)))
    try:
        edited = (_edit_cells if file.as_cells else _edit)(text, sought, wanted, every, name, context.secrets)
    except edits.NoMatch:
        if pdfs.is_pdf(file.path):
            raise ToolError(
                "{name} is a PDF, so its text cannot be edited. Edit its source, or use a command.", name=name
            ) from None
        if context.policy.may_read(str(file.path)):
            raise
        raise ToolError(
            "old_string was not found in {name}. Read the file and copy the text exactly.", name=name
        ) from None
    if expected and expected != edited.count:
        found = Message.plural("{n} time", "{n} times", edited.count)
        raise ToolError(
            "old_string is in {name} {found}, and expected_replacements is {expected}. Correct one of them.",
            name=name,
            found=found,
            expected=expected,
        )
    return edited


def _outgrows(text: str, old: str, growth: int, limit: int, secrets: Secrets) -> bool:
    return text.count(old) * growth > limit and secrets.mask(text).count(old) * growth > limit


def _edit_cells(text: str, old: str, new: str, replace_all: bool, name: str, secrets: Secrets) -> edits.Edited:
    """Edit a notebook. A match in a cell wins over one in a header or output, since a traceback repeats the code."""
    sources, put_back = notebooks.only_sources(text)
    if old not in secrets.mask(sources) and (not replace_all or "# %%" in old):
        return _edit(text, old, new, replace_all, name, secrets)
    try:
        edited = _edit(sources, old, new, replace_all, name, secrets)
    except edits.NoMatch as error:
        raise edits.NoMatch(error.finding, put_back(error.quote)) from None
    return replace(edited, text=put_back(edited.text))


def _edit(text: str, old: str, new: str, replace_all: bool, name: str, secrets: Secrets) -> edits.Edited:
    """Edit the text as the model saw it, with its secrets masked. They keep their values, and no search finds them."""
    if MASK in old or MASK in new:
        edited = edits.edit(secrets.mask(text), secrets.mask(old), new, replace_all, name)
        values = [text[start:end] for start, end in secrets.spans(text)]
        return _still_hidden(replace(edited, text=secrets.restore(edited.text, text)), values, secrets)
    # Each secret is replaced by two private-use characters, because old_string could match a part of a mask.
    tokens: dict[str, str] = {}
    pieces, at = [], 0
    for start, end in secrets.spans(text):
        if (value := text[start:end]) not in old:
            high, low = divmod(len(tokens), 0xF000)
            pieces += [text[at:start], tokens.setdefault(value, chr(0x10F000 + high) + chr(0xF0000 + low))]
            at = end
    if not tokens:
        return edits.edit(text, old, new, replace_all, name)
    try:
        edited = edits.edit("".join(pieces) + text[at:], old, new, replace_all, name)
    except edits.NoMatch as error:
        raise edits.NoMatch(error.finding, _TOKEN.sub(MASK, error.quote)) from None
    by_token = {token: value for value, token in tokens.items()}
    text = _TOKEN.sub(lambda match: by_token.get(match[0], match[0]), edited.text)
    return _still_hidden(replace(edited, text=text), list(tokens), secrets)


def _still_hidden(edited: edits.Edited, values: list[str], secrets: Secrets) -> edits.Edited:
    """Keep masking the values whose label the edit changes. The error of the call's next edit could quote them."""
    shown = secrets.mask(edited.text) if values else ""
    secrets.keep_hidden(value for value in set(values) if value in shown)
    return edited


def _is_glob(path: str, root: Path) -> bool:
    """Whether it is a glob and no file's name. Brackets do not count: web projects name their routes `[id]`."""
    with contextlib.suppress(OSError):
        return not set(path).isdisjoint("*?{") and not (root / path).exists()
    return False


def _expand_globs(given: list[Edit], context: RunContext, stop: Event) -> tuple[list[Edit], str]:
    """The edits without globs, and a note on the files that a glob fits and that were not looked into."""
    search, done = _GlobSearch(context, stop), list[Edit]()
    for edit in given:
        globbed = edit.replace_all and edit.old_string and _is_glob(edit.path, context.workspace.root)
        for path in search.holding(edit) if globbed else [edit.path]:
            done.append(replace(edit, path=path))
            search.follow(done[-1])
    names = some_message(list(search.left_out), 5)
    note = noted("[Not searched, being protected, unreadable or too large: {names}.]", names=names)
    return done, f"\n{note}" if names else ""


class _GlobSearch:
    """Finds the files that fit an edit's glob and hold its text."""

    def __init__(self, context: RunContext, stop: Event) -> None:
        self._context, self._stop = context, stop
        self._earlier: dict[Path, list[Edit]] = {}
        self.left_out: dict[str, None] = {}

    def follow(self, edit: Edit) -> None:
        """Remember an edit, so that a later glob sees the file as this edit leaves it."""
        self._earlier.setdefault(self._context.workspace.resolve(edit.path), []).append(edit)

    def holding(self, edit: Edit) -> list[str]:
        root = self._context.workspace.root
        if edit.expected_replacements:
            raise ToolError(
                "expected_replacements counts in one file, and {path} is a glob. Leave it out.", path=edit.path
            )
        matches = matcher(edit.path.replace(f"{root.as_posix()}/", "./", 1))
        names = ("/".join(parts) for parts in walk(root, root, self._stop) if matches(parts))
        # A link's file is found under its own name, unless that is ignored or does not fit.
        fitting = [name for name in names if not (root / name).is_symlink()]
        # A name that starts with ~ would be taken for a home folder.
        paths = (f"./{name}" if name.startswith("~") else name for name in fitting)
        found = [path for path in paths if self._holds(path, _lf(edit.old_string))]
        if not found:
            why = (
                Message("none of its {n:,} files has {old_string!r}", n=len(fitting), old_string=edit.old_string[:80])
                if fitting
                else Message("no file fits it")
            )
            raise ToolError("No edit was made. The glob {path} obeys .gitignore, and {why}.", path=edit.path, why=why)
        if len(found) > _MOST_FILES:
            raise ToolError(
                "{path} would change {n:,} files, and {most_files} is the most. Narrow it.",
                path=edit.path,
                n=len(found),
                most_files=_MOST_FILES,
            )
        return found

    def _holds(self, name: str, sought: str) -> bool:
        context, limit = self._context, self._context.config.settings.tools.edit_bytes
        path, data = context.workspace.root / name, None
        if not self._stop.is_set() and context.policy.may_read(name):
            with contextlib.suppress(OSError, ToolError), files.open_regular(path, name) as file:
                data = file.read() if path.stat().st_size <= limit else None
        if data is None:
            # The names in a folder that may not be read are not told either.
            self.left_out[name if context.policy.may_read(str(path.parent)) else "files in denied folders"] = None
            return False
        earlier, start = self._earlier.get(path, []), sought.partition("\n")[0]
        cells = notebooks.shown(data, name, context.secrets.mask)
        # Decoding is slow. Only UTF-16 and UTF-32, which have NULs, spell ASCII in other bytes.
        if not (earlier or cells) and start.isascii() and start.encode() not in data and b"\0" not in data:
            return False
        try:
            text = (
                notebooks.only_sources(cells)[0]
                if cells
                else _lf(decode(data, name, hints_for(path, context.config))[0])
            )
        except ToolError:
            return False  # It is binary.
        if not (earlier or sought in text):
            return False
        text = context.secrets.mask(text)
        for edit in earlier:
            text = text.replace(_lf(edit.old_string), _lf(edit.new_string)) if edit.old_string else edit.new_string
        return sought in text


def _lf(text: str) -> str:
    return text.replace("\r\n", "\n")
