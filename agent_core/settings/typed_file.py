"""Reads a file that a person typed, however their editor saved it, and JSON with comments and trailing commas."""

import json
import re
from functools import cache
from pathlib import Path
from typing import Any

from jace.agent_core.errors import SettingsError
from jace.agent_core.events.data import MAX_DEPTH, too_deep
from jace.agent_core.text.decoding import decode_typed
from jace.agent_core.text.language import Message
from jace.agent_core.text.regex import regex

MAX_BYTES = 5_000_000
_SPACES = "[ \t\ufeff\u200b\xa0\u3000]"
_TRAILING = f"(?<!{_SPACES}){_SPACES}++$"
_AROUND_VALUES = regex(rf"^{_SPACES}*+[\w.-]++{_SPACES}*={_SPACES}*|^{_SPACES}+|{_TRAILING}", re.MULTILINE)
_AS_SPACE = str.maketrans({"\ufeff": "", "\u200b": "", "\xa0": " ", "\u3000": " "})
_ERROR = regex(r"(?:Parse error at offset (\d+): )?(.*?)\.?", re.DOTALL)
_ONLY_COMMENTS = "The document is empty"


def read_typed(path: Path, *, missing_ok: bool = False, any_size: bool = False) -> str:
    """The text with `\\n` line ends and no byte order mark. An unreadable file raises `SettingsError`."""
    try:
        # Reading a pipe or a device, which a cloned project can link to, might never end.
        if path.exists() and not path.is_file():
            raise SettingsError("Cannot read {path}: it is not a file. Move it away, or name a file.", path=path)
        if not any_size and path.stat().st_size > MAX_BYTES:
            raise SettingsError("Cannot read {path}: it is over {n} MB. Shorten it.", path=path, n=MAX_BYTES // 10**6)
        text = decode_typed(path.read_bytes())
    except OSError as error:
        if missing_ok and isinstance(error, FileNotFoundError | NotADirectoryError):
            return ""
        raise SettingsError(
            "Cannot read {path}: {why}. Check its name and permissions.", path=path, why=Message.detail(error)
        ) from None
    except UnicodeDecodeError:
        raise SettingsError("Cannot read {path}: its encoding is broken. Save it as UTF-8.", path=path) from None
    text = re.sub(r"\r{1,8}\n|\r", "\n", text).rstrip("\x1a")
    # Text pasted from a web page or typed through an input method has spaces that only look like spaces.
    return text if text.isascii() else _AROUND_VALUES.sub(lambda match: match[0].translate(_AS_SPACE), text)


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
