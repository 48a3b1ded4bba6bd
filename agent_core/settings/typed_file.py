"""Reads a file that a person typed, however their editor saved it."""

import codecs
import re
from pathlib import Path

from jace.agent_core.errors import SettingsError

MAX_BYTES = 5_000_000
# UTF-32 comes first because its little-endian mark starts with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Western text often decodes as GBK too, with each accent swallowing the letter after it.
_LONE_HIGH_BYTE = re.compile(rb"(?<![\x80-\xff])[\x80-\xff](?![\x80-\xff])")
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


def decode_typed(raw: bytes) -> str:
    for mark, encoding in _MARKS:
        if raw.startswith(mark):
            return raw.decode(encoding)
    if raw.count(0) * 8 > len(raw):
        return raw.decode("utf-16-be" if raw[::2].count(0) > raw[1::2].count(0) else "utf-16-le")
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        return "".join(map(_decode_line, raw.splitlines(keepends=True)))


def _decode_line(line: bytes) -> str:
    """Line by line, because a file that two editors have touched may mix encodings."""
    for encoding in ("utf-8", "cp1252" if _LONE_HIGH_BYTE.search(line) else "gb18030"):
        try:
            return line.decode(encoding)
        except UnicodeDecodeError:
            continue
    return line.decode("latin-1")
