"""Merges layers of settings with pydantic-settings, converts their text, and explains every value that is wrong.

It takes a third as long to import as all the rest of a start, so `layers.merge` does without it where it can.
"""

from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any, get_args

from pydantic import BaseModel, Field, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from jace.agent_core.settings import keys
from jace.agent_core.settings.keys import Key
from jace.agent_core.settings.layers import Layer
from jace.agent_core.settings.table import Problem
from jace.agent_core.text.language import Message, marked

_EXPECTED = {
    "int": marked("a whole number"),
    "float": marked("a number"),
    "bool": marked("true or false"),
    "string": marked("text in quotes"),
    "tuple": marked('a list, such as ["one", "two"]'),
    "list": marked('a list, such as ["one", "two"]'),
}
_BOUNDS = {
    "greater_than": marked("must be greater than {bound}."),
    "greater_than_equal": marked("must be greater than or equal to {bound}."),
    "less_than": marked("must be less than {bound}."),
    "less_than_equal": marked("must be less than or equal to {bound}."),
}
_RULES = ("gt", "ge", "lt", "le", "min_length", "max_length", "pattern")


class _Source(PydanticBaseSettingsSource):
    def __init__(self, kind: type[BaseSettings], layer: Layer) -> None:
        super().__init__(kind)
        self._layer = layer

    def __call__(self) -> dict[str, Any]:
        return self._layer.values(stronger=self.current_state)

    def get_field_value(self, field: FieldInfo, field_name: str) -> tuple[Any, str, bool]:
        return self().get(field_name), field_name, False


class _Layered(BaseSettings):
    model_config = SettingsConfigDict(
        case_sensitive=True, hide_input_in_errors=True, validate_default=False, defer_build=True
    )

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        """Use only the argument `layers`, strongest first. None reads `os.environ`: each agent has its own."""
        return tuple(_Source(settings_cls, layer) for layer in init_settings().get("layers", ()))


def merged(weakest_first: Sequence[Layer]) -> tuple[dict[str, Any], list[Problem]]:
    """The values that the layers set, each in its own type; or else all that is wrong with them."""
    names = frozenset(key[0] for layer in weakest_first for key in layer.entries)
    try:
        return _top(names).model_validate({"layers": weakest_first[::-1]}).model_dump(exclude_unset=True), []
    except ValidationError as error:
        return {}, [(_key(details), _problem(details)) for details in error.errors()]


@cache
def _top(names: frozenset[str]) -> type[BaseSettings]:
    """A model of only the tables that are set. One of all would take as long again."""
    fields = keys.fields(keys.kind_of(()))
    given: dict[str, Any] = {name: _field(field) for name, field in fields.items() if name in names}
    return create_model("Settings", __base__=_Layered, **given)


@cache
def _table(kind: type) -> type[BaseModel]:
    fields: dict[str, Any] = {name: _field(field) for name, field in keys.fields(kind).items()}
    return create_model(kind.__name__, **fields)


def _field(field: keys.Field) -> tuple[Any, None]:
    kind = field.kind
    if keys.is_section(kind):
        kind = _table(kind)
    elif keys.is_named(kind) and keys.is_section(inner := get_args(kind)[1]):
        kind = dict.__class_getitem__((str, _table(inner)))
    rules = {name: value for name in _RULES if (value := getattr(field.meta, name)) is not None}
    return Annotated[kind, Field(**rules)], None


def _key(details: ErrorDetails) -> Key:
    return tuple(map(str, details["loc"]))


def _problem(details: ErrorDetails) -> Message:
    kind, _, failure = details["type"].partition("_")
    message = details["msg"].rstrip(".")
    subject, should, rest = message.partition(" should ")
    if failure in ("type", "parsing", "from_float") and kind in _EXPECTED:
        return Message("must be {expected}.", expected=Message(_EXPECTED[kind]))
    if details["type"] in _BOUNDS:
        return Message(_BOUNDS[details["type"]], bound=message.split()[-1])
    if kind == "literal":
        one, _, other = details["ctx"]["expected"].rpartition(" or ")
        return Message(
            "must be {choices}.", choices=Message("{one} or {other}", one=one, other=other) if one else other
        )
    if should and " " not in subject:
        return Message("must {rule}.", rule=rest)
    return Message("is not valid: {why}.", why=message)
