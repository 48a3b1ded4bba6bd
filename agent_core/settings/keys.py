"""What the schema says about a key: whether it exists, what it holds and whether it is secret."""

import json
import re
from collections.abc import Iterator
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from msgspec import Meta, Struct, structs

from jace.agent_core.settings.schema import AllSettings
from jace.agent_core.settings.table import Table
from jace.agent_core.text.regex import regex

Key = tuple[str, ...]

_SECRET = regex(
    r"(?:(?:api|access|secret|server|subscription)[-_]?key|token|secret|password|authorization|cookie)$", re.IGNORECASE
)

ALIASES = {
    variable: (name, setting)
    for name, table in structs.asdict(AllSettings()).items()
    if isinstance(table, Table)
    for variable, setting in table.variables.items()
}
"""Variables with short names, and those that other programs use too, with the settings that they stand for."""


def as_key(name: str | Key) -> Key:
    return tuple(name.split(".")) if isinstance(name, str) else name


def dotted(key: Key) -> str:
    """The key as TOML writes it: `models."glm-5.3".id`."""
    return ".".join(
        part if re.fullmatch(r"[\w-]+", part, re.ASCII) else json.dumps(part, ensure_ascii=False) for part in key
    )


def variable_name(key: Key) -> str:
    return "JACE_" + "__".join(re.sub(r"\W", "_", part).upper() for part in key)


def is_secret(name: str) -> bool:
    """Whether the last part of a key, or a variable, names a secret."""
    return bool(_SECRET.search(name))


def bare(kind: Any) -> Any:
    """The type without `| None` and without constraints."""
    if get_origin(kind) is Annotated:
        return bare(get_args(kind)[0])
    if get_origin(kind) in (Union, UnionType):
        members = [member for member in get_args(kind) if member is not NoneType]
        if len(members) == 1:
            return bare(members[0])
    return kind


class Field(Struct, frozen=True):
    kind: Any
    """Its type, without `| None` and without constraints."""
    meta: Meta
    """Its bounds."""


@cache
def fields(table: type[Table]) -> dict[str, Field]:
    return {each.name: Field(bare(each.type), _meta(each.type) or Meta()) for each in structs.fields(table)}


def _meta(kind: Any) -> Meta | None:
    return kind if isinstance(kind, Meta) else next(filter(None, map(_meta, get_args(kind))), None)


def is_section(kind: Any) -> bool:
    """Whether it is a table with fixed keys."""
    return get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, Table)


def is_named(kind: Any) -> bool:
    """Whether it is a table whose keys the user chooses."""
    origin = get_origin(kind)
    return isinstance(origin, type) and hasattr(origin, "items")


def is_list(kind: Any) -> bool:
    return get_origin(kind) in (tuple, list, frozenset, set)


def choices(kind: Any) -> tuple[Any, ...]:
    return get_args(kind) if get_origin(kind) is Literal else ()


def kind_of(key: Key) -> Any:
    """The type at `key`, or None if there is no such setting."""
    kind: Any = AllSettings
    for name in key:
        if is_section(kind):
            if name not in fields(kind):
                return None
            kind = fields(kind)[name].kind
        elif is_named(kind):
            kind = bare(get_args(kind)[1])
        elif kind is not Any:
            return None
    return kind


def all_keys(table: Key = ()) -> Iterator[Key]:
    """Every setting that is not itself a table. `NAME` stands for a name of the user's choice."""
    kind = kind_of(table)
    if is_section(kind):
        for name in kind.__struct_fields__:
            yield from all_keys((*table, name))
    elif is_named(kind) and is_section(kind_of((*table, "NAME"))):
        yield from all_keys((*table, "NAME"))
    else:
        yield table


def nearest(key: Key, cutoff: float = 0.6) -> Key | None:
    """The setting that was probably meant by one that does not exist: misspelt, or in the wrong table."""
    from difflib import get_close_matches

    depth = next(n for n in range(len(key)) if kind_of(key[: n + 1]) is None)
    table, name = key[:depth], key[depth].lower().replace("-", "_")
    siblings = list(kind_of(table).__struct_fields__) if is_section(kind_of(table)) else []
    elsewhere = {"_".join(known): known for known in all_keys()}
    for known in all_keys():
        elsewhere.setdefault(known[-1], known)
    if name not in siblings and name in elsewhere:
        return elsewhere[name]
    if close := get_close_matches(name, siblings, 1, cutoff):
        fixed = (*table, close[0], *key[depth + 1 :])
        return fixed if kind_of(fixed) is not None else (*table, close[0])
    close = get_close_matches(name, elsewhere, 1, max(cutoff, 0.8))
    return elsewhere[close[0]] if close else None
