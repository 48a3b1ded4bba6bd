"""Telling text from binary, and decoding it so that encoding gives back the same bytes."""

import codecs
import re
from dataclasses import dataclass, replace

from jace.agent_core.errors import ToolError
from jace.agent_core.text import with_line_feeds

SAMPLE_BYTES = 5_000_000
"""Only this much decides a file's encoding, so that a paged read and an edit agree on it."""

_BOMS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
# Punctuation and first-level characters. A tie goes to the earlier one.
_EVERYDAY = {
    "gb18030": rb"(?:[\xa1-\xa3\xb0-\xd7][\xa1-\xfe])+",
    "cp949": rb"(?:[\xa1\xb0-\xc8][\xa1-\xfe])+",
    "big5": rb"(?:[\xa1-\xc6][\x40-\x7e\xa1-\xfe]){2,}",
    "euc_jp": rb"(?:[\xa1\xa4\xa5\xb0-\xcf][\xa1-\xfe]){2,}",
    "cp932": rb"(?:[\x81-\x83\x88-\x98][\x40-\x7e\x80-\xfc]){2,}",
    "cp1251": rb"[\xc0-\xff][\xe0-\xff]{2,}",
}
_ASCII = bytes(range(128))
_CONTROLS = bytes([*range(7), *range(14, 27), *range(28, 32)])
_SURROGATES = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Encoding:
    name: str = "utf-8"
    bom: bytes = b""
    bare_returns: bool = False
    """Every line ends with a carriage return alone, which decoding turns into a line feed."""

    @property
    def errors(self) -> str:
        return "surrogatepass" if self.name.startswith(("utf-16", "utf-32")) else "surrogateescape"

    def as_decoded(self, text: str) -> str:
        return with_line_feeds(text) if self.bare_returns else text

    def encode(self, text: str, file: str) -> bytes:
        if self.bare_returns:
            text = self.as_decoded(text).replace("\n", "\r")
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
    head = data[:8192]
    if b"\0" in head:
        return _unmarked_utf16(head)
    if has_controls(head, 0.1) and not head.isascii():
        return None
    return Encoding(guess(data[:SAMPLE_BYTES]))


def _unmarked_utf16(head: bytes) -> Encoding | None:
    """Without a BOM, it is known by being mostly ASCII, with a NUL on the same side of each character."""
    for name, high_bytes in (("utf-16-le", head[1::2]), ("utf-16-be", head[::2])):
        if len(head) % 2 == 0 and high_bytes.count(0) > max(len(high_bytes) // 2, 3):
            text = head.decode(name, "replace")
            if "\ufffd" not in text[:-1] and re.sub(r"[\t\r\n]", "", text).isprintable():
                return Encoding(name)
    return None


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
    name = _code_page(sample, high)
    # GB18030 can hold any character, but what reads a GBK file could not read the ones that it adds.
    return "gbk" if name == "gb18030" and (_fits(data, "gbk") or not _fits(data, name)) else name


def _fits(data: bytes, name: str) -> bool:
    try:
        codecs.getincrementaldecoder(name)().decode(data)
    except UnicodeDecodeError:
        return False
    return True


def _code_page(sample: bytes, high: int) -> str:
    """The one in which most of the text is everyday characters. Statistics need more text than a short comment."""
    shares = {}
    for name, everyday in _EVERYDAY.items():
        runs = re.findall(b"(" + everyday + rb")|[\x80-\xff].?", sample)
        shares[name] = len(b"".join(runs).translate(None, _ASCII)) / high
    best = max(shares.values())
    if best < 0.5:
        return "cp1252" if _fits(sample, "cp1252") else "latin-1"
    likeliest = [name for name, share in shares.items() if share == best]
    if len(likeliest) > 1 and high >= 40:
        from charset_normalizer import from_bytes

        if found := from_bytes(sample, cp_isolation=likeliest).best():
            return found.encoding
    return likeliest[0]


def with_line_ends(encoding: Encoding, text: str) -> Encoding:
    return replace(encoding, bare_returns="\r" in text and "\n" not in text)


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
            encoding = with_line_ends(encoding, text)
            return encoding.as_decoded(text), encoding
    except UnicodeError:
        if encoding.name.startswith("utf"):
            raise ToolError(f"{file} is damaged {encoding.name} text. Repair it with a command first.") from None
    # Some code pages have two spellings of one character. As ASCII, every other byte is carried over unread.
    return body.decode("ascii", "surrogateescape"), Encoding("ascii")


def readable(data: bytes) -> str:
    """A piece of a file, or a program's output, only to be shown."""
    return data.decode(guess(data + b"\n"), "replace")


def legible(text: str) -> str:
    """Each byte that could not be decoded becomes one U+FFFD."""
    return text if text.isascii() else _SURROGATES.sub("\ufffd", text)
