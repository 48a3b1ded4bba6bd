"""Pastes from the clipboard of this terminal. A host's may be that of another, or of a connection that has dropped."""

import asyncio
import os
from pathlib import Path

from jace.agent_core.protocol import SessionProtocol
from jace.agent_core.text.mentions import find_mentions
from jace.agent_core.workspace.clipboard import Clipboard


async def paste(session: SessionProtocol, before: str = "") -> str:
    """What to insert after `before`: the mention of the clipboard's image, or else its text. Raises `JaceError`."""
    clipboard = await _clipboard(session)
    if image := await asyncio.to_thread(clipboard.image):
        return f"{' ' if before[-1:].strip() else ''}{await _mention(session, image)} "
    if text := await asyncio.to_thread(clipboard.text):
        return text
    raise clipboard.lacking("image or text")


async def with_clipboard_pasted(session: SessionProtocol, line: str) -> str:
    """The line with the clipboard's image pasted in place of each `@clipboard`. Raises `JaceError` without one."""
    if not (starts := [mention.start for mention in find_mentions(line) if mention.kind == "clipboard"]):
        return line
    clipboard = await _clipboard(session)
    if not (image := await asyncio.to_thread(clipboard.image)):
        raise clipboard.lacking("image")
    mention = await _mention(session, image)
    for start in reversed(starts):
        line = line[:start] + mention + line[start + len("@clipboard") :]
    return line


async def _clipboard(session: SessionProtocol) -> Clipboard:
    project = Path((await session.state()).status.folder)
    return Clipboard(dict(os.environ), project, await session.query("clipboard_timeout", float))


async def _mention(session: SessionProtocol, image: bytes) -> str:
    return f"@image:{await session.query('keep_pasted', str, data=image)}"
