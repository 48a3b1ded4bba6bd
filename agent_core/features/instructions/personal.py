"""Keeps the personal twins of the rule files out of git."""

import asyncio

from jace.agent_core.errors import JaceError
from jace.agent_core.features.instructions.rules import PERSONAL
from jace.agent_core.text.decoding import decode_typed
from jace.agent_core.workspace.workspace import Workspace


async def ignore_twins(workspace: Workspace) -> list[str]:
    """Returns the lines that it added to .gitignore."""
    path = workspace.root / ".gitignore"
    if path.is_symlink() or (path.exists() and not path.is_file()):
        raise JaceError(f"{path} is not a plain file, so git does not read it. Replace it with one.")
    async with workspace.lock(path):
        before = await asyncio.to_thread(path.read_bytes) if path.exists() else None
        old = before or b""
        lines = {line.strip().removeprefix("**").removeprefix("/") for line in decode_typed(old).splitlines()}
        if missing := [name for name in PERSONAL if lines.isdisjoint({name, "*.local.md"})]:
            end = "\r\n" if b"\r\n" in old else "\n"
            gap = end if old and not old.endswith(b"\n") else ""
            await workspace.write(path, before, old + (gap + end.join(missing) + end).encode())
    return missing
