"""Reads a file that a person typed, however their editor saved it."""

import re
from pathlib import Path

from jace.agent_core.errors import SettingsError
from jace.agent_core.text.decoding import decode_typed

MAX_BYTES = 5_000_000
_SPACES = "[ \t\ufeff\u200b\xa0\u3000]"
_TRAILING = f"(?<!{_SPACES}){_SPACES}++$"
_AROUND_VALUES = re.compile(rf"^{_SPACES}*+[\w.-]++{_SPACES}*={_SPACES}*|^{_SPACES}+|{_TRAILING}", re.MULTILINE)
_AS_SPACE = str.maketrans({"\ufeff": "", "\u200b": "", "\xa0": " ", "\u3000": " "})


def read_typed(path: Path, *, missing_ok: bool = False, any_size: bool = False) -> str:
    """The text with `\\n` line ends and no byte order mark. An unreadable file raises `SettingsError`."""
    try:
        # Reading a pipe or a device, which a cloned project can link to, might never end.
        if path.exists() and not path.is_file():
            raise SettingsError(f"Cannot read {path}: it is not a file. Move it away, or name a file.")
        if not any_size and path.stat().st_size > MAX_BYTES:
            raise SettingsError(f"Cannot read {path}: it is over {MAX_BYTES // 10**6} MB. Shorten it.")
        text = decode_typed(path.read_bytes())
    except OSError as error:
        if missing_ok and isinstance(error, FileNotFoundError | NotADirectoryError):
            return ""
        raise SettingsError(f"Cannot read {path}: {error.strerror}. Check its name and permissions.") from None
    except UnicodeDecodeError:
        raise SettingsError(f"Cannot read {path}: its encoding is broken. Save it as UTF-8.") from None
    text = re.sub(r"\r{1,8}\n|\r", "\n", text).rstrip("\x1a")
    # Text pasted from a web page or typed through an input method has spaces that only look like spaces.
    return text if text.isascii() else _AROUND_VALUES.sub(lambda match: match[0].translate(_AS_SPACE), text)
