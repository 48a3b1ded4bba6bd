"""A small versioned JSON file that several processes read and change."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from jace.agent_core.errors import DamagedFile, SettingsError
from jace.agent_core.events.data import parse_json
from jace.agent_core.settings.atomic import locked, replace
from jace.agent_core.settings.typed_file import read_typed
from jace.agent_core.text.language import Message

T = TypeVar("T")


class StateFile(Struct, frozen=True):
    """One JSON object. Its `version` key is this class's own: callers neither see nor set it."""

    path: Path
    version: int = 1

    def read(self) -> dict[str, Any]:
        """The content, empty if there is no file yet. A damaged or newer file raises `SettingsError`."""
        text = read_typed(self.path, missing_ok=True, any_size=True)
        if not text.strip():
            return {}
        try:
            data = parse_json(text)
        except json.JSONDecodeError as error:
            raise self.damaged(
                Message("{why} at line {line}", why=Message.detail(error.msg), line=error.lineno)
            ) from None
        if not isinstance(data, dict) or not isinstance(version := data.pop("version", None), int):
            raise self.damaged(Message('it is not a JSON object with a "version" number'))
        if version > self.version:
            raise newer_version(self.path, version, self.version)
        return data

    @contextmanager
    def edit(self) -> Iterator[dict[str, Any]]:
        """Read under a lock, and write back when the block ends without an error."""
        with locked(self.path):
            data = self.read()
            yield data
            text = json.dumps({"version": self.version, **data}, indent=2, ensure_ascii=False) + "\n"
            # The lone surrogates of an undecodable path come out as JSON's own escapes.
            replace(self.path, text.encode(errors="backslashreplace"))

    def shaped(self, value: object, kind: type[T]) -> T:
        """A part of its content as typed data. Another shape raises `SettingsError`."""
        try:
            return msgspec.convert(value, kind)
        except msgspec.ValidationError as error:
            raise self.damaged(str(error)) from None

    def damaged(self, reason: str | Message) -> DamagedFile:
        """The error for content that cannot be read or has the wrong shape."""
        return DamagedFile(
            "{path} is damaged: {reason}. Fix it, or delete it to start afresh.", path=self.path, reason=reason
        )


def newer_version(path: Path, found: int, known: int) -> SettingsError:
    return SettingsError(
        "{path} is of version {found}, and this Jace reads up to version {known}. Upgrade Jace. "
        "The file was not changed.",
        path=path,
        found=found,
        known=known,
    )
