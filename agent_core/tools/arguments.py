"""The arguments of Jace's own tools: how they are read, and their JSON Schema."""

from typing import Annotated, Any, Self, TypeVar

import msgspec
from msgspec import Meta, Struct

from jace.agent_core.text.language import Message, noted

T = TypeVar("T")
_UNLISTED = "x-unlisted"
Unlisted = Annotated[T | None, Meta(extra_json_schema={_UNLISTED: True})]
"""An optional argument that is not in the prompt. Models know it from other agents."""


class Arguments(Struct, frozen=True, omit_defaults=True):
    """The base class of a tool's arguments. `__post_init__` may refuse a combination with `ValueError`."""

    @classmethod
    def read(cls, values: Any) -> Self:
        """The arguments that a model meant. Raises `ValueError`, with a message for the model."""
        try:
            return msgspec.convert(cls.tidy(values) if isinstance(values, dict) else values, cls, strict=False)
        except msgspec.ValidationError as error:
            problem, _, place = str(error).partition(" - at `$.")
            problem = noted(Message.detail(problem))
            raise ValueError(f"{place.rstrip('`')}: {problem}" if place else problem) from None

    @classmethod
    def tidy(cls, values: dict[str, Any]) -> dict[str, Any]:
        """The values, with what models often write put in the form that the types ask for."""
        return values

    def as_values(self) -> dict[str, Any]:
        """The arguments as JSON, without those that have their defaults."""
        return dict(msgspec.to_builtins(self))


class Values(Arguments, frozen=True):
    """The arguments of a tool that brings its own schema."""

    by_name: dict[str, Any]

    @classmethod
    def read(cls, values: Any) -> Self:
        return cls(values)

    def as_values(self) -> dict[str, Any]:
        return self.by_name


def json_schema(kind: type[Arguments]) -> dict[str, Any]:
    """The schema with the arguments at its top level, where providers look for them."""
    parts = msgspec.json.schema(kind)["$defs"]
    for part in parts.values():
        if not part["required"]:
            del part["required"]
        for argument in part["properties"].values():
            for option in argument.get("anyOf", [argument]):
                if "enum" in option:  # Some providers refuse a choice that has no type.
                    option["type"] = "string"
    return dict(parts.pop(kind.__name__)) | ({"$defs": parts} if parts else {})


def compact(schema: dict[str, Any]) -> dict[str, Any]:
    """A generated schema without what no model needs: titles, defaults, `null` alternatives and unlisted arguments."""
    options = [option for option in schema.get("anyOf", ()) if option != {"type": "null"}]
    if len(options) == 1:
        schema = {**options[0], **{key: value for key, value in schema.items() if key != "anyOf"}}
    kept: dict[str, Any] = {}
    for key, value in schema.items():
        if key in ("properties", "$defs"):
            kept[key] = {name: compact(inner) for name, inner in value.items() if _UNLISTED not in inner}
        elif key == "items" and isinstance(value, dict):
            kept[key] = compact(value)
        elif key not in ("title", "default"):
            kept[key] = value
    if "$defs" in kept and "$ref" not in str(kept):
        del kept["$defs"]
    return kept
