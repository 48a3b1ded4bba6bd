"""Keeps a struct's keys out of logs and tracebacks."""

from typing import Any


class Confidential:
    """A mixin for a struct with a field that may hold a secret. Its `repr` shows no field. List it before `Struct`."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"

    def __rich_repr__(self) -> list[tuple[str, Any]]:
        return []
