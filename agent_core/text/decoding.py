"""Turns bytes that declare no encoding into text: by their byte order mark, as UTF-8, or by chardet's guess."""

import codecs
import os

from msgspec import Struct

from jace.agent_core.text import count, printable, with_line_feeds
from jace.agent_core.text.regex import regex

# UTF-32 comes before UTF-16 because its little-endian mark starts with that of UTF-16.
_BOMS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_WIDE = ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
_CODE_PAGES = (
    *("gb18030", "big5", "cp932", "euc_jp", "cp949", "koi8-r", "iso8859-2", "cp874"),
    *(f"cp{number}" for number in range(1250, 1258)),
)
_WEIGHTS = {"gb18030": 4, "cp1252": 2}
"""Weights that favour common code pages below `_CONFIDENT`, since a word or two fits several about equally well."""
_CONFIDENT = 0.2
_NARROWER = {"gb18030": "gbk", "big5hkscs": "big5", "euc_jis_2004": "euc_jp"}
"""Narrower encodings than the widest of a family, which chardet names: a reader of GBK cannot read all GB18030."""
_ASCII = bytes(range(128))
_CONTROLS = bytes([*range(7), *range(14, 27), *range(28, 32)])
SURROGATES = regex("[\ud800-\udfff]")
_EVERYDAY_CHINESE = regex(rb"(?:[\0-\x7f]|[\xa1\xa3\xb0-\xd7][\xa1-\xfe])*+")
"""Matches everyday GBK: ASCII, punctuation, and the 3,755 commonest characters."""
_SAMPLE_BYTES = 32_000
_FEW_BYTES = 40
"""The size up to which GBK can be nearly valid UTF-8 by chance."""
_PLAIN = bytes([9, 10, *range(32, 127)])
_UNFINISHED = regex(r"(?:\r|\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x1b\n]*\x1b?|[()*+])?)\Z")
_TEXT_LINES = regex(rb"(?:[\t -~]{4,}\r?\n+)*")
_HELD = 4096


class Guess(Struct, frozen=True):
    name: str
    rivals: tuple[str, ...] = ()
    """The encodings that are not far less likely, best first."""


def by_bom(data: bytes) -> tuple[bytes, str] | None:
    """The byte order mark that the data starts with, and the encoding that it stands for."""
    return next(((bom, name) for bom, name in _BOMS if data.startswith(bom)), None)


def fits(data: bytes, name: str, cut: bool = False) -> bool:
    """Whether the data decodes. With `cut`, it may end in the middle of a character."""
    try:
        codecs.getincrementaldecoder(name)().decode(data, final=not cut)
    except UnicodeError:
        return False
    return True


def guess_wide(data: bytes) -> str | None:
    """For data with NULs and no byte order mark: the UTF-16 or UTF-32 that it is in, or `None` if it is no text."""
    return next((name for name, _ in _ranked(data, _WIDE) if name in _WIDE), None)


def guess_legacy(data: bytes) -> Guess:
    """The likeliest encoding of text that is not valid UTF-8."""
    # A word that is repeated would make chardet sure, though it is no more evidence than the first.
    lines = {line.translate(None, _ASCII): line for line in data.split(b"\n") if not line.isascii()}
    sample = b"\n".join(lines.values())
    start = max(0, len(sample) - len(sample.lstrip(_ASCII)) - 100)
    sample = sample[start : start + _SAMPLE_BYTES] + (b"\n" if len(sample) - start < _SAMPLE_BYTES else b"")
    # chardet never takes UTF-8 with a few damaged bytes for UTF-8.
    damaged = len(sample) - len(sample.decode(errors="ignore").encode())
    if damaged * 5 <= (high := len(sample.translate(None, _ASCII))):
        return Guess("utf-8", ("gbk",) if high < _FEW_BYTES else ())
    scores = dict(_ranked(sample, _CODE_PAGES))
    if not scores:
        return Guess("iso8859-1", ("gbk", "cp1251"))
    # chardet gives a few words a low score even where they can hardly be anything else.
    others = max((score for name, score in scores.items() if name != "gb18030"), default=0)
    if high >= 4 and scores.get("gb18030", 0) > others * 2 and _EVERYDAY_CHINESE.fullmatch(sample):
        return Guess(_narrowest("gb18030", data))
    weights = _WEIGHTS if max(scores.values()) < _CONFIDENT else {}
    best = max(scores, key=lambda name: scores[name] * weights.get(name, 1))
    rivals = [name for name, score in scores.items() if name != best and score * 4 + 0.06 > scores[best]]
    return Guess(_narrowest(best, data), tuple(_narrowest(name, data) for name in rivals))


def decode_mixed(data: bytes, code_page: str = "") -> str:
    """Decode line by line, since two editors or programs may each have used their own encoding.

    Lines that are not UTF-8 are read in `code_page`, or else in the one that is guessed.
    """
    lines = data.splitlines(keepends=True)
    foreign = [line for line in lines if line.decode(errors="ignore").encode() != line]
    name = code_page or guess_legacy(b"".join(foreign)).name
    decoded = {line: line.decode(name, "replace") for line in foreign}
    return "".join(decoded.get(line) or line.decode() for line in lines)


def decode_typed(raw: bytes) -> str:
    """Text that a person typed, in whatever encoding their editor or terminal used."""
    if marked := by_bom(raw):
        raw = raw.removeprefix(marked[0])
    name = marked[1] if marked else guess_wide(raw) if b"\0" in raw else None
    if name and name != "utf-8":
        return raw.decode(name)
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return decode_mixed(raw)


def has_controls(data: bytes, share: float) -> bool:
    return len(data) - len(data.translate(None, _CONTROLS)) > max(len(data) * share, 2)


def guess(data: bytes) -> str:
    """Guess an encoding: UTF-8 if the data is valid in it, else the likeliest code page."""
    return "utf-8" if fits(data, "utf-8", cut=True) else guess_legacy(data).name


def readable(data: bytes) -> str:
    """Decode a piece of a file, or a program's output, that is only to be shown."""
    return data.decode(guess(data + b"\n"), "replace")


def legible(text: str) -> str:
    """Replace each byte that could not be decoded by one U+FFFD."""
    return text if text.isascii() else SURROGATES.sub("\ufffd", text)


def _narrowest(name: str, data: bytes) -> str:
    return _NARROWER[name] if name in _NARROWER and fits(data, _NARROWER[name], cut=True) else name


def _ranked(data: bytes, candidates: tuple[str, ...]) -> list[tuple[str, float]]:
    import chardet

    found = chardet.detect_all(
        data, ignore_threshold=True, include_encodings=candidates, compat_names=False, no_match_encoding=None
    )
    return [(codecs.lookup(each["encoding"]).name, each["confidence"]) for each in found if each["encoding"]]


class OutputDecoder:
    """Decodes a stream. A character, escape or line end that is split between two reads waits for its other half."""

    def __init__(self, code_page: str = "oem" if os.name == "nt" else "") -> None:
        """`code_page` is for what is not UTF-8. Without one, it is guessed."""
        self._code_page = code_page
        self._bytes = b""
        self._text = ""
        self._binary = 0

    def decode(self, data: bytes, final: bool = False) -> str:
        if not (self._bytes or self._text or self._binary or data.translate(None, _PLAIN)):
            return data.decode()
        text, self._text = self._text + self._characters(self._bytes + data, final), ""
        if final:
            text += self._describe_binary()
        elif unfinished := _UNFINISHED.search(text, max(0, len(text) - _HELD)):
            text, self._text = text[: unfinished.start()], unfinished[0]
        return printable(with_line_feeds(text).replace("\0", "\n"))

    def _characters(self, data: bytes, final: bool) -> str:
        self._bytes = b""
        try:
            text, used = codecs.utf_8_decode(data, "strict", final)
        except UnicodeDecodeError:
            return self._count_binary(data) if self._binary or has_controls(data, 0.02) else self._legacy(data, final)
        if has_controls(data, 0.34):
            return self._count_binary(data)
        self._bytes = data[used:]
        return self._describe_binary() + text

    def _count_binary(self, data: bytes) -> str:
        lines = _TEXT_LINES.match(data)
        before = lines[0] if lines and not self._binary else b""
        self._binary += len(data) - len(before)
        return before.decode()

    def _describe_binary(self) -> str:
        length, self._binary = self._binary, 0
        return f"[{count(length, 'byte')} of binary output]\n" if length else ""

    def _legacy(self, data: bytes, final: bool) -> str:
        end = data.rfind(b"\n") + 1
        if not final and len(data) - end < _HELD:
            data, self._bytes = data[:end], data[end:]
        return decode_mixed(data, self._code_page)
