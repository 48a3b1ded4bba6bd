"""Turns the mention of a path into an attachment, or says why it cannot be one."""

import asyncio
import os
import re
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from jace.agent_core.errors import JaceError
from jace.agent_core.events import Attachment
from jace.agent_core.policy.action import Action
from jace.agent_core.policy.rules import READ
from jace.agent_core.text.language import Message, tr
from jace.agent_core.text.mentions import Mention, Reading, readings
from jace.agent_core.tools.base import RunContext
from jace.agent_core.tools.builtin.listing import ListArguments, ListDir
from jace.agent_core.workspace import files, pdfs
from jace.agent_core.workspace.encoding import hints_for
from jace.agent_core.workspace.image_formats import IMAGE_SUFFIXES
from jace.agent_core.workspace.paging import read_page, seen_in
from jace.agent_core.workspace.walk import stop_on_exit, suggestion

_SMALLEST_PAGE = 200
# Not `@alice`, `@types/node`, `@example.com` or `@pytest.fixture`.
_FILE_NAME = re.compile(r"(?:[.~]*/.*|(?:.*/.*|[^.]*)\.(?!(?:com|org|net|cn|io|edu)$)[A-Za-z][A-Za-z0-9]{0,3})")
_IMAGE_NAME = re.compile(rf".*\.(?:{IMAGE_SUFFIXES})", re.IGNORECASE)


class Attached(Struct, frozen=True):
    attachment: Attachment
    shortfall: str = ""
    """A warning for the user, when it is only a part of what was asked for."""
    seen: dict[str, str] = field(default_factory=dict)
    """The digests of files attached whole. As after read_file, the model may change them without reading first."""


def meant(mention: Mention, root: Path) -> Reading | None:
    """The reading that names something, or else one that was clearly meant to. `None` if it is just a word."""
    ways = [_respelled(way, root) for way in readings(mention)]
    existing = (way for way in ways if os.path.lexists(root / os.path.expanduser(way.path)))  # noqa: PTH111
    missing = (way for way in reversed(ways) if mention.quoted or _FILE_NAME.fullmatch(way.path))
    return next(existing, None) or (None if mention.doubtful else next(missing, None))


def _respelled(reading: Reading, root: Path) -> Reading:
    with suppress(JaceError):
        return replace(reading, path=files.respelled(reading.path, root))
    return reading


def names_image(reading: Reading, root: Path) -> bool:
    """Whether a mention is of an image, and so for the `Images` feature."""
    return bool(_IMAGE_NAME.fullmatch(reading.path)) and not os.path.isdir(root / reading.path)  # noqa: PTH112


def check_readable(written: str, context: RunContext) -> None:
    """Raises `JaceError` unless `read_file` could open it unasked."""
    if context.policy.may_read(written):
        return
    if not any(context.workspace.resolve(written).is_relative_to(folder) for folder in context.policy.folders):
        raise JaceError("It is outside the project. --add-dir lets Jace into another folder.")
    verdict = context.policy.judge(Action(READ, "read", (written,)))
    raise JaceError(verdict.for_user or verdict.reason)


async def attach(reading: Reading, context: RunContext, room: int) -> Attached:
    """Attach at most `room` characters. Raises `JaceError` or `OSError`, with a reason for the user."""
    path = context.workspace.resolve(reading.path)
    check_readable(reading.path, context)
    if not path.exists():
        similar = await asyncio.to_thread(suggestion, path, context.workspace.root, context.policy.may_read)
        raise JaceError(Message.joined(" ", [Message("There is no such file or folder."), similar]))
    if room < _SMALLEST_PAGE:
        raise JaceError("The message is full (prompt.attach_characters, or a quarter of the model's window).")
    name = context.workspace.name(path)
    if path.is_dir():
        listing = (await ListDir().run(ListArguments(path=reading.path), context)).text
        if len(listing) > room:
            listing = listing[:room].rpartition("\n")[0] + "\n[Cut here. Use list_dir for the rest.]"
        return Attached(Attachment(source=f"{name}/", text=listing))
    if not path.is_file():
        raise JaceError("It is not a regular file.")
    return await _lines(path, name, reading, context, min(room, context.config.settings.prompt.attach_file_characters))


async def _lines(path: Path, name: str, reading: Reading, context: RunContext, room: int) -> Attached:
    first = 1 if reading.first is None else reading.first
    wanted = None if reading.last is None else reading.last - first + 1
    if first < 1 or (wanted is not None and wanted < 1):
        raise JaceError("A range goes from a line to a later one, counted from 1, as in :10-20.")
    if await asyncio.to_thread(pdfs.is_pdf, path):
        with files.open_regular(path, name) as file:
            pages = await pdfs.read_pages(file, name, context.secrets.mask, lambda _: room, first, wanted)
        short = pages.cut_at or pages.last < min(reading.last or pages.total, pages.total)
        shortfall = (
            tr(
                "Only {extent} of {name} were attached. The model can read the rest itself.",
                extent=pages.extent,
                name=name,
            )
            if short
            else ""
        )
        source = f"{name}:{first}-{pages.last}" if short or reading.first else name
        return Attached(Attachment(source=source, text=pages.text + pages.footer), shortfall)
    hints = await asyncio.to_thread(hints_for, path, context.config)
    with stop_on_exit() as stop:
        page = await asyncio.to_thread(read_page, path, name, hints, context.secrets.mask, first, wanted, room, stop)
    if page.encoding is None:
        raise JaceError("It is a binary file of {size}.", size=files.size(page.size))
    if not page.lines and first > 1:
        length = Message("fewer lines") if page.total is None else Message.plural("{n} line", "{n} lines", page.total)
        raise JaceError("It has {length}.", length=length)
    seen = {}
    if page.data is not None:
        digest = await asyncio.to_thread(files.digest, page.data)
        seen[str(path)] = seen_in(page, digest, first)
        context.workspace.remember(digest, page.data)
    last = first + len(page.lines) - 1
    text = "\n".join(page.lines) or "[The file is empty.]"
    if page.note:
        text += f"\n{page.note}"
    cut = bool(page.cut_at) or (page.more and len(page.lines) != wanted)
    source = f"{name}:{first}-{last}" if cut or reading.first else name
    if not cut:
        return Attached(Attachment(source=source, text=text), seen=seen)
    text += f"\n[Cut here. For the rest, read_file with offset={last + (not page.cut_at)}.]"
    shortfall = tr(
        "Only the first {room:,} characters of {name} ({size}) were attached. The model can read the rest itself.",
        room=room,
        name=name,
        size=files.size(page.size),
    )
    return Attached(Attachment(source=source, text=text), shortfall, seen)
