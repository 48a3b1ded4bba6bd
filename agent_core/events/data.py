"""The base of all plain data, and its JSON form."""

import json
from functools import cache
from typing import Any

import msgspec

MAX_DEPTH = 100


class Data(msgspec.Struct, frozen=True, kw_only=True):
    """The base of frozen, serialisable data. msgspec, not pydantic, so that a long log opens and Jace starts fast."""


def encode(value: Any) -> bytes:
    """Encode as compact UTF-8 JSON. Lone surrogates, as in undecodable file names, become `?` instead of failing."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False, separators=(",", ":"))
        return text.encode(errors="replace")


def parse_json(text: str, **options: Any) -> Any:
    """Parse untrusted JSON. It raises only `JSONDecodeError`, also for nesting that later code could not walk."""
    try:
        value = _decoder(**options).decode(text)
        if text.count("[") + text.count("{") <= MAX_DEPTH or not too_deep(value):
            return value
    except json.JSONDecodeError:
        raise
    except ValueError as error:
        raise json.JSONDecodeError(str(error).partition(":")[0], text, 0) from None
    except RecursionError:
        pass
    raise json.JSONDecodeError(f"Nested more than {MAX_DEPTH} levels deep", text, 0)


@cache
def _decoder(**options: Any) -> json.JSONDecoder:
    """The shared JSON decoder. `json.loads` would make one for each event of a stream."""
    return json.JSONDecoder(**options)


def too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        inner = (item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list))
        level = [item for items in inner for item in items]
    return any(isinstance(item, dict | list) for item in level)
