"""The base class of every table of config.toml."""

from collections.abc import Mapping
from typing import ClassVar

from pydantic import BaseModel, ConfigDict


class Table(BaseModel):
    """A table of settings. Each field has a `description`, which docs/settings-reference.md shows.

    A feature defines a subclass in its `settings.py`, and reads it with `config.table(Subclass)`.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    table_name: ClassVar[str]
    """The name of a feature's table in config.toml."""
    variables: ClassVar[Mapping[str, str]] = {}
    """Variables that set a field, beside its own `JACE_TABLE__FIELD`."""

    # What the core needs to know before the features are loaded.

    def first_mode(self) -> str:
        """The mode in which a session starts, if this table chooses it."""
        return ""

    def makes_edits_undoable(self) -> bool:
        return False
