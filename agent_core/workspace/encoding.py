"""Telling text from binary, and decoding it so that encoding gives back the same bytes."""

import codecs
import re
from dataclasses import dataclass

from jace.agent_core.errors import ToolError

SAMPLE_BYTES = 5_000_000
"""Only this much decides a file's encoding, so that a paged read and an edit agree on it."""

_BOMS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_LEGACY = ["gb18030", "big5", "cp932", "euc_jp", "cp949", "cp1252", "cp1251"]
_ASCII = bytes(range(128))
_CONTROLS = bytes([*range(7), *range(14, 27), *range(28, 32)])
_SURROGATES = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Encoding:
    name: str = "utf-8"
    bom: bytes = b""

    @property
    def errors(self) -> str:
        return "surrogatepass" if self.name.startswith(("utf-16", "utf-32")) else "surrogateescape"

    def encode(self, text: str, file: str) -> bytes:
        try:
            return self.bom + text.encode(self.name, self.errors)
        except UnicodeEncodeError as error:
            raise ToolError(
                f"{file} is encoded as {self.name}, which cannot hold {text[error.start]!r}. Nothing was changed. "
                "Use an escape or other characters, or ask the user about converting the file."
            ) from None


def detect(data: bytes) -> Encoding | None:
    """The encoding of a file that starts with these bytes, or `None` for a binary file."""
    for bom, name in _BOMS:
        if data.startswith(bom):
            return Encoding(name, bom)
    if b"\0" in data[:8192] or (has_controls(data[:8192], 0.1) and not data[:8192].isascii()):
        return None
    return Encoding(guess(data[:SAMPLE_BYTES]))


def has_controls(data: bytes, share: float) -> bool:
    return len(data) - len(data.translate(None, _CONTROLS)) > max(len(data) * share, 2)


def guess(data: bytes) -> str:
    """UTF-8 where most of it is, else the likeliest legacy code page."""
    try:
        codecs.utf_8_decode(data, "strict", False)
    except UnicodeDecodeError:
        sample = b"\n".join(line for line in data.split(b"\n") if not line.isascii())[:32_000]
    else:
        return "utf-8"
    high = len(sample.translate(None, _ASCII))
    if len(_SURROGATES.findall(sample.decode(errors="surrogateescape"))) * 3 <= high:
        return "utf-8"
    # Statistics say nothing about a few characters.
    if high >= 40:
        from charset_normalizer import from_bytes

        if best := from_bytes(sample.rpartition(b"\n")[0] or sample, cp_isolation=_LEGACY).best():
            return best.encoding
    for probe, name in (("gb2312", "gb18030"), ("cp1252", "cp1252")):
        try:
            sample.decode(probe)
        except UnicodeDecodeError:
            continue
        return name
    return "latin-1"


def decode(data: bytes, file: str) -> tuple[str, Encoding]:
    """Text without its BOM, and the encoding that turns it back into exactly `data`."""
    encoding = detect(data)
    if encoding is None:
        raise ToolError(
            f"{file} is a binary file, so it cannot be changed as text. Use a command that knows its format."
        )
    body = data[len(encoding.bom) :]
    try:
        text = body.decode(encoding.name, encoding.errors)
        if text.encode(encoding.name, encoding.errors) == body:
            return text, encoding
    except UnicodeError:
        if encoding.bom:
            raise ToolError(f"{file} is damaged {encoding.name} text. Repair it with a command first.") from None
    # Some code pages have two spellings of one character. As ASCII, every other byte is carried over unread.
    return body.decode("ascii", "surrogateescape"), Encoding("ascii")


def legible(text: str) -> str:
    """Each byte that could not be decoded becomes one U+FFFD."""
    return text if text.isascii() else _SURROGATES.sub("\ufffd", text)
