"""Parses JSON that a person typed, which may have comments and trailing commas."""

import json
import re
from functools import cache
from typing import Any

from jace.agent_core.events.data import MAX_DEPTH, too_deep

_ERROR = re.compile(r"(?:Parse error at offset (\d+): )?(.*?)\.?", re.DOTALL)
_ONLY_COMMENTS = "The document is empty"


class JsonObject(dict[str, Any]):
    """An object that knows the keys which were written twice. It keeps only the last value of each."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.repeated = [key for key, value in pairs if value is not self[key] and value != self[key]]


def parse_typed_json(text: str) -> Any:
    """Parse it. Objects are `JsonObject`s, and a text with no value is an empty one. Raises only `JSONDecodeError`."""
    if not text.strip():
        return JsonObject([])
    try:
        if not too_deep(value := _decoder()(text)):
            return value
    except RecursionError:
        pass
    except ValueError as error:
        offset, why = parts.groups() if (parts := _ERROR.fullmatch(str(error))) else (None, str(error))
        if why == _ONLY_COMMENTS:
            return JsonObject([])
        before = text.rstrip().encode(errors="replace")[: int(offset or 0)].decode(errors="ignore")
        raise json.JSONDecodeError(why, text, len(before)) from None
    raise json.JSONDecodeError(f"Nested more than {MAX_DEPTH} levels deep", text, 0)


@cache
def _decoder() -> Any:
    # JSON5 would take too much: it reads the unknown escapes in "C:\Users" or "\w+" as plain letters.
    import rapidjson

    class Decoder(rapidjson.Decoder):
        def start_object(self) -> list[tuple[str, Any]]:
            return []

        def end_object(self, pairs: list[tuple[str, Any]]) -> JsonObject:
            return JsonObject(pairs)

    return Decoder(parse_mode=rapidjson.PM_COMMENTS | rapidjson.PM_TRAILING_COMMAS)
