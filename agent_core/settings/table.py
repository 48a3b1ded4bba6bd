"""The base class of every table of config.toml."""

import math
from collections.abc import Iterator, Mapping
from typing import Annotated, ClassVar, TypeVar

from msgspec import Meta, Struct

from jace.agent_core.settings.confidential import Confidential
from jace.agent_core.text.language import Message

N = TypeVar("N", int, float)
Positive = Annotated[N, Meta(gt=0)]
NonNegative = Annotated[N, Meta(ge=0)]
Problem = tuple[tuple[str, ...], Message]
"""A key within a table, and the rest of a sentence that starts with it."""


class Table(Confidential, Struct, frozen=True):
    """A table of settings. docs/settings-reference.md shows each field's docstring, which may end in an `Example:`.

    A feature defines a subclass in its `settings.py`, and reads it with `config.table(Subclass)`.
    """

    table_name: ClassVar[str]
    """The name of a feature's table in config.toml."""
    variables: ClassVar[Mapping[str, str]] = {}
    """Variables that set a field, beside its own `JACE_TABLE__FIELD`."""

    def problems(self) -> Iterator[Problem]:
        """What is wrong although each value has its type and is within its bounds."""
        for name in self.__struct_fields__:
            value = getattr(self, name)
            if isinstance(value, float) and not math.isfinite(value):
                yield (name,), Message("must be a finite number.")
            for inner, table in value.items() if isinstance(value, dict) else [(None, value)]:
                if isinstance(table, Table):
                    place = (name,) if inner is None else (name, inner)
                    yield from (((*place, *key), problem) for key, problem in table.problems())

    # What the core needs to know before the features are loaded.

    def first_mode(self) -> str:
        """The mode in which a session starts, if this table chooses it."""
        return ""

    def makes_edits_undoable(self) -> bool:
        return False
