"""The base of all plain data, and its JSON form."""

import json
from typing import Any

import msgspec


class Data(msgspec.Struct, frozen=True, kw_only=True):
    """Frozen and serialisable. msgspec, not pydantic, so that a long log opens at once and launch stays quick."""


def encode(value: Any) -> bytes:
    """Compact UTF-8 JSON. Lone surrogates, as in undecodable file names, become `?` instead of failing."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False, separators=(",", ":"))
        return text.encode(errors="replace")
