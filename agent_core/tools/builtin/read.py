"""The tool read_file."""

import asyncio
import stat
import sys
from functools import partial
from io import FileIO
from pathlib import Path

from msgspec.structs import replace

from jace.agent_core.errors import ToolError
from jace.agent_core.events.display import Display
from jace.agent_core.policy.action import Action
from jace.agent_core.text.language import Message, marked, noted, plural, tr
from jace.agent_core.text.regex import regex
from jace.agent_core.tools.arguments import Arguments, Unlisted
from jace.agent_core.tools.base import RunContext, Tool, ToolResult
from jace.agent_core.workspace import files, pdfs
from jace.agent_core.workspace.encoding import hints_for
from jace.agent_core.workspace.paging import Page, page_of, read_page, seen_in
from jace.agent_core.workspace.walk import missing, stop_on_exit

_BLOB = regex(r"log:([0-9a-f]+\.\w+)")
_PAGES = regex(r"([1-9]\d{0,8})(?:-(\d{0,9}))?")
_FOOTER_ROOM = 300
_QUICK_BYTES = 32_000
_HEAD_SHARE = 10
_OUTLINE_SHARE = 5


def blob_path(blob: str) -> str:
    """The path under which read_file pages through one of the session's blobs, which lie outside the project."""
    return f"log:{blob}"


class ReadArguments(Arguments, frozen=True):
    path: str
    offset: int | None = None
    limit: int | None = None
    column: Unlisted[int] = None
    pages: Unlisted[str | int] = None


class ReadFile(Tool[ReadArguments]):
    name = "read_file"
    verb = marked("Read")
    description = (
        "Read text, notebook, PDF or image. offset, limit: lines. N│ numbers every 10th line; it is not content."
    )
    arguments = ReadArguments
    effect = "read"

    def action(self, arguments: ReadArguments) -> Action:
        return Action(self.name, self.effect, paths=() if _BLOB.fullmatch(arguments.path) else (arguments.path,))

    async def preview(self, arguments: ReadArguments, context: RunContext) -> Display:
        _, name = _locate(arguments.path, context)
        return Display(verb=self.verb, subject=name, path=name)

    async def run(self, arguments: ReadArguments, context: RunContext) -> ToolResult:
        if min(arguments.offset or 0, arguments.limit or 0, arguments.column or 0) < 0:
            raise ToolError("offset, limit and column cannot be negative. offset is a line number, from 1.")
        path, name = _locate(arguments.path, context)
        offset, column = arguments.offset or 1, min(arguments.column or 1, sys.maxsize)
        room = context.room(context.config.settings.tools.read_characters) - _FOOTER_ROOM
        is_quick = _is_quick(path)
        if not is_quick and pdfs.is_pdf(path):
            first, limit = _page_range(arguments)
            with files.open_regular(path, name) as file:
                fits = partial(context.room_for, room=room)
                pages = await pdfs.read_pages(file, name, context.secrets.mask, fits, first, limit, column)
            return ToolResult(
                pages.text + pages.footer, Display(verb=self.verb, subject=name, path=name, note=pages.extent.local)
            )
        if arguments.pages and path.is_file():
            raise ToolError("pages is for a PDF, and {name} is none. Give offset and limit, in lines.", name=name)

        def read() -> tuple[Page, str, str]:
            page_at = partial(read_page, path, name, hints_for(path, context.config), context.secrets.mask, offset)
            try:
                page = page_at(arguments.limit or None, room, stop, column)
                text = "\n".join(page.lines)
                if (less := context.room_for(text, room)) < min(room, len(text)):
                    page = page_at(arguments.limit or None, less, stop, column)
            except (FileNotFoundError, NotADirectoryError):
                raise missing(path, name, context.workspace.root, context.policy.may_read) from None
            rest = ""
            if page.more and not (arguments.offset or arguments.limit or arguments.column):
                page, rest = _outlined(page, name)
            return page, files.digest(page.data or b""), rest

        with stop_on_exit() as stop:
            page, digest, rest = read() if is_quick else await asyncio.to_thread(read)
        if page.encoding is None:
            text = noted(
                "{name} is a binary file of {size}. Inspect it with a command.", name=name, size=files.size(page.size)
            )
            return ToolResult(text, Display(verb=self.verb, subject=name, path=name, note=tr("binary")), binary=True)
        if not page.lines and column > 1:
            raise ToolError(
                "{name} ends before line {offset}, column {column}. Give a smaller offset or column.",
                name=name,
                offset=offset,
                column=column,
            )
        if not page.lines and offset > 1:
            length = (
                Message("fewer lines") if page.total is None else Message.plural("{n} line", "{n} lines", page.total)
            )
            raise ToolError(
                "offset {offset} is past the end: {name} has {length}. Give a smaller one.",
                offset=offset,
                name=name,
                length=length,
            )
        seen = {}
        if page.data is not None and not _BLOB.fullmatch(arguments.path):
            context.workspace.remember(digest, page.data)
            seen[path] = seen_in(page, digest, offset, column)
        last = offset + len(page.lines) - 1
        extent = Message(
            "lines {first}-{last} of {total}" if page.total else "lines {first}-{last}",
            first=offset,
            last=last,
            total=page.total,
        )
        rows = list(page.lines) or [noted("[The file is empty.]")]
        if page.cut_at:
            rows.append(
                noted(
                    "[Line {line} is too long and was cut. Go on with offset={line}, column={column}.]",
                    line=last,
                    column=page.cut_at,
                )
            )
        if page.more:
            rows.append(noted("[Shown: {extent}. Go on with offset={offset}.]", extent=extent, offset=last + 1))
        if rest:
            rows += [noted("[The rest defines, by line. Read what you need with offset and limit.]"), rest]
        note = extent.local if page.more or page.cut_at or offset > 1 else plural("{n} line", "{n} lines", last)
        if page.note:
            rows.append(page.note)
        if page.encoding.guess:
            note += " · " + tr("{encoding}, guessed", encoding=page.encoding.name)
        return ToolResult("\n".join(rows), Display(verb=self.verb, subject=name, path=name, note=note), seen=seen)


def _page_range(arguments: ReadArguments) -> tuple[int, int | None]:
    """A PDF's first page to read, and how many. Without `pages`, `offset` and `limit` count pages."""
    if not arguments.pages:
        return arguments.offset or 1, arguments.limit
    if (found := _PAGES.fullmatch(str(arguments.pages).replace(" ", ""))) and not (arguments.offset or arguments.limit):
        first = int(found[1])
        if found[2] == "":
            return first, None
        if (last := int(found[2] or first)) >= first:
            return first, last - first + 1
    raise ToolError('pages is one page or one range, from 1, such as "3" or "2-5". Give it without offset and limit.')


def _outlined(page: Page, name: str) -> tuple[Page, str]:
    """A shorter first page and an outline of the rest, for source code that is too long for one read."""
    from jace.agent_core.workspace.outline import outline

    room = sum(map(len, page.lines))
    head = page_of(page.text, 1, None, room // _HEAD_SHARE)
    if head.more and (rest := outline(page.text, name, len(head.lines) + 1, room // _OUTLINE_SHARE)):
        return replace(page, lines=head.lines), rest
    return page, ""


def _is_quick(path: Path) -> bool:
    """Whether it is text that takes less time to read than to hand to a thread. Guessing an encoding does not."""
    try:
        status = path.stat()
        if not (stat.S_ISREG(status.st_mode) and 0 < status.st_size < _QUICK_BYTES):
            return False
        with FileIO(path) as file:
            data = file.read(_QUICK_BYTES)
        return bool(data.decode()) and not pdfs.starts_like_pdf(data, named_so=True)
    except (OSError, ValueError):
        return False


def _locate(path: str, context: RunContext) -> tuple[Path, str]:
    if blob := _BLOB.fullmatch(path):
        return context.blobs.path(blob[1]), path
    return context.workspace.locate(path)
