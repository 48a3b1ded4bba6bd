"""Events as lines of JSON."""

import importlib
import pkgutil
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Union

import msgspec

from jace.agent_core import events
from jace.agent_core.events import Event

VERSION = 1
TORN = b" #torn\n"
"""Closes a line that a crash left half written, so that the log is never rewritten and the loss is reported once."""


def _kinds(base: type[Event]) -> Iterator[type[Event]]:
    for kind in base.__subclasses__():
        yield kind
        yield from _kinds(kind)


def event_kinds() -> list[type[Event]]:
    """Every class of event, including the features'."""
    for module in pkgutil.iter_modules(events.__path__, f"{events.__name__}."):
        importlib.import_module(module.name)
    return list(_kinds(Event))


@cache
def _decoder() -> "msgspec.json.Decoder[Event]":
    return msgspec.json.Decoder(Union[*event_kinds()])


def decode(line: bytes) -> Event | None:
    """Read an event from a line, or return `None` if it is damaged."""
    try:
        return _decoder().decode(line)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None


def read_events(path: Path, after: int = 0, size: int | None = None) -> Iterator[Event]:
    """The readable events in the first `size` bytes of a file, which need not exist."""
    try:
        file = path.open("rb")
    except (FileNotFoundError, NotADirectoryError):
        return
    with file:
        position = 0
        for line in file:
            position += len(line)
            if size is not None and position > size:
                return
            if (event := decode(line)) and event.seq > after:
                yield event
