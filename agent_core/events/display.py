"""What tools and commands give a screen to show. All of it is plain text from outside, never markup."""

import re
from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from jace.agent_core.events.data import Data
from jace.agent_core.text.language import Message, language, local, marked, tr, tr_as
from jace.agent_core.text.regex import regex

Effect = Literal["read", "write", "shell", "commit", "network"]
Risk = Literal["safe", "medium", "high"]
FILE_HEADING = regex(r"^[A-Z][a-z]+ (.+)  \+\d+ −\d+.*$", re.MULTILINE)
"""The line above each file's part of a diff, with the file's name as its group."""
_MODES = (
    marked("mode|ask"),
    marked("mode|edits"),
    marked("mode|sandboxed"),
    marked("mode|auto"),
    marked("mode|read-only"),
    marked("mode|react"),
    marked("mode|plan"),
    marked("mode|team"),
    marked("mode|attempts"),
)


class Display(Data, frozen=True, kw_only=True):
    """A tool call as the user sees it, before it runs or after."""

    verb: str
    """`Read`, `Edit`, `Run`."""
    subject: str = ""
    """The path, pattern or command."""
    note: str = ""
    """A few words on the outcome: `+2 −1`, `40 lines`, `exit 1`."""
    kind: Literal["text", "code", "diff", "command", "markdown"] = "text"
    body: str = ""
    """A unified diff (hunks only), the output of which a result is a digest, or other detail.

    When empty, a screen shows the result's own text.
    """
    path: str = ""
    """The file concerned, relative to the project. It also chooses the syntax colours."""
    added: int = 0
    removed: int = 0
    log: str = ""
    """The blob that holds a command's whole output, where the result has only a part."""
    totals: str = ""
    """What a test run or a linter counted, such as `2 failed, 116 passed`."""
    failures: tuple[str, ...] = ()
    """A line on each of its first distinct failures."""
    folded: bool = False
    """Whether it is background to another call, and so takes one line even if it failed."""
    take_all: dict[str, Any] | None = None
    """The arguments with which the call also takes what `body` lists apart. An approval offers them as `modify`."""
    files: tuple["Display", ...] = ()
    """For a change to several files, each file without its diff. `body` has those, each under a heading."""
    exit_code: int | None = None
    """That of a command which has ended by itself."""
    unchanged: bool = False
    """Whether it is a write that left its files as they were."""
    english: dict[str, Any] | None = None
    """By field, the English of what `worded` has translated."""

    def worded(self, **texts: str | Message) -> "Display":
        """With a `Message` as its `subject` or `note`, for one that a model or a log may get through `in_english`."""
        english = {name: text for name, text in (self.english or {}).items() if name not in texts}
        english |= {name: str(text) for name, text in texts.items() if str(text) != local(text)}
        return replace(self, **{name: local(text) for name, text in texts.items()}, english=english or None)

    def in_english(self) -> "Display":
        return replace(self, english=None, **self.english) if self.english else self

    def by_file(self) -> "list[Display]":
        """Each file with its own diff, or else just this display."""
        bodies = FILE_HEADING.split(self.body)[2::2] if self.files else []
        bodies += [""] * (len(self.files) - len(bodies))
        return [replace(file, body=body.strip("\n")) for file, body in zip(self.files, bodies, strict=False)] or [self]


def mode_name(mode: str) -> str:
    """A permission mode, or a mode of work, as a person reads it."""
    return tr_as("mode", mode)


def with_local_notes(text: str, notes: Iterable[tuple[str, str]]) -> str:
    """A call's text or body as a person reads it, given the `local_notes` of its `ToolFinished`."""
    for english, translated in notes:
        text = text.replace(english, translated)
    return text


def local_diff_line(line: str) -> str:
    """A line of a diff as a person reads it. A file's heading and a remark after a backslash are Jace's words."""
    if language() == "en":
        return line
    from jace.agent_core.text.stored_english import retranslated

    if line.startswith("\\ "):
        return f"\\ {tr(line[2:])}"
    if heading := FILE_HEADING.match(line):
        verb, counts = line[: heading.start(1)].rstrip(), line[heading.end(1) :]
        counts, *badges = counts.split(" · ")
        return " · ".join([f"{tr(verb)} {heading[1]}{counts}", *map(retranslated, badges)])
    return line


def local_diff(body: str) -> str:
    return "\n".join(map(local_diff_line, body.split("\n")))


class Report(Data, frozen=True, kw_only=True):
    """What a slash command returns: some text, a table, or both."""

    title: str = ""
    text: str = ""
    columns: tuple[str, ...] = ()
    """Headings; empty for a table without any."""
    rows: tuple[tuple[str, ...], ...] = ()
    """In a table of several columns, a row of one cell heads a group."""
    failed: bool = False
    markdown: bool = False
    """Whether it is only `text`, in Markdown."""


class Row(Struct, frozen=True):
    cells: tuple[str, ...]
    opens: str = ""
    """The arguments of the same command that show more of it."""
    note: str = ""
    sign: str = ""
    """What a screen marks it with: a category of the context, or what happened to a request."""


class Page(Struct, frozen=True):
    """A table whose rows open further pages."""

    title: str
    columns: tuple[str, ...]
    rows: list[Row]
    text: str = ""
    newest_last: bool = False

    def report(self, *more: str) -> Report:
        """The page as a report, with the notes as a last column, and `more` lines after the text."""
        noted = any(row.note for row in self.rows)
        columns = (*self.columns, tr("Note")) if noted else self.columns
        return Report(
            title=self.title,
            columns=columns if self.rows else (),
            rows=tuple((*row.cells, row.note) if noted else row.cells for row in self.rows),
            text="\n".join(filter(None, (self.text, *more))),
        )
