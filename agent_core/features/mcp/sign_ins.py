"""Keeps the SDK's OAuth tokens and registrations in a versioned file of Jace's."""

import asyncio
import time
from typing import TYPE_CHECKING, Any

import msgspec

from jace.agent_core.events.data import Data
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.state_file import StateFile

if TYPE_CHECKING:
    from mcp.client.oauth import StoreKey


class Kept(Data, frozen=True, kw_only=True):
    value: str
    """JSON of the SDK's, which has a version of its own."""
    expires: float | None = None


class SignIns:
    """An `OAuthStore`. Unlike the SDK's own it writes nothing to read, so a read-only home keeps its servers."""

    def __init__(self, config: Config) -> None:
        # The path guard takes a file of this name for a secret, should a project hold JACE_HOME.
        self._file = StateFile(config.folder("state") / "mcp" / "credentials.json")

    def read(self) -> dict[str, Kept]:
        """It blocks. A damaged or newer file raises `SettingsError`."""
        return self._current(self._file.read())

    async def get(self, key: "StoreKey", /) -> str | None:
        kept = (await asyncio.to_thread(self.read)).get(str(key))
        return kept.value if kept else None

    async def compare_and_set(
        self, key: "StoreKey", expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        return await asyncio.to_thread(self._swap, str(key), expected, value, ttl)

    def _swap(self, key: str, expected: str | None, value: str | None, ttl: int | None) -> bool:
        with self._file.edit() as data:
            entries = self._current(data)
            old = entries.pop(key, None)
            if (old.value if old else None) != expected:
                return False
            if value is not None:
                entries[key] = Kept(value=value, expires=None if ttl is None else time.time() + ttl)
            data["entries"] = msgspec.to_builtins(entries)
        return True

    def _current(self, data: dict[str, Any]) -> dict[str, Kept]:
        entries = self._file.shaped(data.get("entries", {}), dict[str, Kept])
        return {key: kept for key, kept in entries.items() if kept.expires is None or kept.expires > time.time()}
