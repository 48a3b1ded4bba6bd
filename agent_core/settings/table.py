"""The base class of every table of config.toml."""

from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler
from pydantic_core import core_schema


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


class WhenGiven:
    """Annotates a field that holds a table, whose validator is then built only if a source sets one of its keys."""

    def __get_pydantic_core_schema__(self, kind: type[Table], handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
        dump = core_schema.plain_serializer_function_ser_schema(_dump, info_arg=True)
        return core_schema.no_info_plain_validator_function(kind.model_validate, serialization=dump)


def _dump(table: Table, info: core_schema.SerializationInfo[Any]) -> dict[str, Any]:
    return table.model_dump(mode=info.mode)
