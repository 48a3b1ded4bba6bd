"""Finds the changed files that would bring a secret into a commit."""

import asyncio
import re
from collections.abc import Sequence
from pathlib import Path

from jace.agent_core.secrets.files import is_secret_path
from jace.agent_core.secrets.secrets import Secrets
from jace.agent_core.workspace.git import Entry, Repository

ADVICE = "If it belongs in the repository, the user can commit it."
_READ_BYTES = 5_000_000


async def leaking(repository: Repository, entries: Sequence[Entry], secrets: Secrets) -> list[str]:
    """The paths among `entries` whose new lines hold a secret. What the repository already has does not count."""
    root = repository.workspace.root
    await asyncio.to_thread(secrets.search, [root])

    async def changes_leak(path: str) -> bool:
        patches = [await repository.diff(path, staged, ()) for staged in (True, False)]
        return await asyncio.to_thread(secrets.held_in, "\n".join(map(_added, patches)))

    new = [entry.path for entry in entries if entry.code == "??"]
    found = await asyncio.to_thread(lambda: [path for path in new if file_leaks(root / path, secrets)])
    if (tracked := [entry.path for entry in entries if entry.path not in new]) and await changes_leak("."):
        found += [path for path in tracked if await changes_leak(path)]
    return found


def file_leaks(path: Path, secrets: Secrets) -> bool:
    """Whether the whole of this file holds a secret. Call it in a thread."""
    try:
        if path.is_symlink() or not path.is_file():
            return False
        with path.open("rb") as file:
            data = file.read(_READ_BYTES)
    except OSError:
        return False
    if is_secret_path(path):
        if b"\0" in data:  # A key store, which shows no value.
            return True
        secrets.refresh(named=[path])
    return secrets.held_in(data.decode(errors="replace"))


def _added(patch: bytes) -> str:
    return "\n".join(re.findall(r"(?m)^\+(?!\+\+ )(.*)", patch.decode(errors="replace")))
