"""Telling text from binary, and decoding it so that encoding gives back the same bytes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from jace.agent_core.errors import ToolError
from jace.agent_core.settings.charset import Guess, by_bom, fits, guess_legacy, guess_wide
from jace.agent_core.text import with_line_feeds
from jace.agent_core.workspace.declarations import BOMS, Declared, declared_in, is_wide, needs_declaration

SAMPLE_BYTES = 5_000_000
"""A paged read looks at this much of a file to find its encoding."""

_CONTROLS = bytes([*range(7), *range(14, 27), *range(28, 32)])
_SURROGATES = re.compile("[\ud800-\udfff]")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")


@dataclass(frozen=True)
class Encoding:
    name: str = "utf-8"
    bom: bytes = b""
    bare_returns: bool = False
    """Every line ends with a carriage return alone, which decoding turns into a line feed."""
    guess: Guess | None = None
    """Set if nothing declares the encoding and the user has not confirmed it."""

    @property
    def errors(self) -> str:
        return "surrogatepass" if is_wide(self.name) else "surrogateescape"

    def as_decoded(self, text: str) -> str:
        return with_line_feeds(text) if self.bare_returns else text

    def encode(self, text: str, file: str) -> bytes:
        if self.bare_returns:
            text = self.as_decoded(text).replace("\n", "\r")
        if not (text.isascii() or self.name.startswith("utf")):
            # Some codecs put down a look-alike without an error: Shift JIS turns a yen sign into a backslash.
            for character in sorted(set(_SURROGATES.sub("", text))):
                if character.encode(self.name, "replace").decode(self.name, "replace") != character:
                    raise ToolError(
                        f"{file} is encoded as {self.name}, which cannot hold {character!r}. Nothing was changed. "
                        "Use an escape or other characters, or ask the user about converting the file."
                    )
        return self.bom + text.encode(self.name, self.errors)


@dataclass(frozen=True)
class Confirmed:
    """The user's answer about a guess. It holds for that file, and for others that get the same guess."""

    file: str
    guess: str
    clear: bool
    """The guess had no rival. To correct a doubtful guess says nothing about files where it is clear."""
    encoding: str


@dataclass(frozen=True)
class Hints:
    """What is known of a file's encoding apart from its own bytes."""

    declared: Declared | None = None
    """By `.gitattributes` or `.editorconfig`."""
    confirmed: tuple[Confirmed, ...] = ()
    problem: str = ""
    """Why a file that may declare it could not be read."""


NO_HINTS = Hints()


def detect(data: bytes, file: str = "", hints: Hints = NO_HINTS, cut: bool = True) -> Encoding | None:
    """The encoding of a file that starts with these bytes, or `None` for a binary file.

    A declaration wins, unless the bytes are not valid in the encoding that it names. With `cut`, they may end in the
    middle of a character.
    """
    if marked := by_bom(data):
        return Encoding(marked[1], marked[0])
    head, outer = data[:8192], hints.declared
    if not data and outer:
        return Encoding(outer.name, outer.bom)
    if b"\0" in head:
        wide = guess_wide(head) or (
            outer.name if outer and is_wide(outer.name) and fits(data, outer.name, cut) else None
        )
        return Encoding(wide) if wide else None
    if has_controls(head, 0.1) and not head.isascii():
        return None
    ends = data if len(data) <= 16384 else head + b"\n" + data[-8192:]
    for declared in (declared_in(ends.decode("latin-1"), file), outer):
        if declared and not is_wide(declared.name) and fits(data, declared.name, cut):
            return Encoding(declared.name)
    if data.isascii() or fits(data, "utf-8", cut):
        return Encoding()
    found = guess_legacy(data)
    for name in _answers(hints.confirmed, file, found, data):
        if name == found.name or fits(data, name, cut):
            return Encoding(name)
    return Encoding(found.name, guess=found)


def _answers(confirmed: tuple[Confirmed, ...], file: str, found: Guess, data: bytes) -> Iterator[str]:
    """The encodings that the user has named and that apply to this file, the most fitting first."""
    yield from (each.encoding for each in confirmed if each.file == file)
    yield from (each.encoding for each in confirmed if (each.guess, each.clear) == (found.name, not found.rivals))
    for name in dict.fromkeys(each.encoding for each in confirmed):
        if data.decode(name, "replace") == data.decode(found.name, "replace"):
            yield name


def has_controls(data: bytes, share: float) -> bool:
    return len(data) - len(data.translate(None, _CONTROLS)) > max(len(data) * share, 2)


def guess(data: bytes) -> str:
    """UTF-8 if the data is valid in it, else the likeliest code page."""
    return "utf-8" if fits(data, "utf-8", cut=True) else guess_legacy(data).name


def with_line_ends(encoding: Encoding, text: str) -> Encoding:
    return replace(encoding, bare_returns="\r" in text and "\n" not in text)


def decode(data: bytes, file: str, hints: Hints = NO_HINTS) -> tuple[str, Encoding]:
    """Text without its BOM, and the encoding that turns it back into exactly `data`."""
    encoding = detect(data, file, hints, cut=False)
    if encoding is None:
        raise ToolError(
            f"{file} is a binary file, so it cannot be changed as text. Use a command that knows its format."
        )
    body = data[len(encoding.bom) :]
    if (text := _reversibly(body, encoding)) is None:
        if encoding.name.startswith("utf"):
            raise ToolError(f"{file} is damaged {encoding.name} text. Repair it with a command first.")
        # Some code pages have two spellings of one character. A line with the rarer one is carried over unread.
        lines = body.splitlines(keepends=True)
        text = "".join(_reversibly(line, encoding) or line.decode("ascii", "surrogateescape") for line in lines)
    encoding = with_line_ends(encoding, text)
    return encoding.as_decoded(text), encoding


def _reversibly(data: bytes, encoding: Encoding) -> str | None:
    try:
        text = data.decode(encoding.name, encoding.errors)
        return text if text.encode(encoding.name, encoding.errors) == data else None
    except UnicodeError:
        return None


def added_text(old: str, new: str) -> str:
    """The runs of non-ASCII characters that `new` has and `old` does not. Only their bytes depend on the encoding."""
    if new.isascii():
        return ""
    had = set(_NOT_ASCII.findall(old))
    return " ".join(dict.fromkeys(run for run in _NOT_ASCII.findall(new) if run not in had))


def encoding_after(old: str, new: str, encoding: Encoding, file: str, hints: Hints) -> tuple[Encoding, bool]:
    """The encoding of a file whose text goes from `old` to `new`, and whether the text must be converted to it."""
    was, now = declared_in(old, file), declared_in(new, file)
    if was == now:
        return encoding, False
    if now is None:
        if encoding.bom or not needs_declaration(old, file):
            return encoding, False
        now = hints.declared or Declared("utf-8")
    if now.name == encoding.name or (is_wide(now.name) and now.name[:6] == encoding.name[:6]):
        return encoding, False
    target = Encoding(now.name, BOMS[now.name] if is_wide(now.name) else b"", encoding.bare_returns)
    # A declaration that names what the bytes already are corrects the label. To convert them would garble them.
    mislabelled = (encoding.guess or now.name == "utf-8") and not (encoding.bom or is_wide(now.name))
    if (
        mislabelled
        and not is_wide(encoding.name)
        and not added_text(old, new)
        and fits(encoding.encode(new, file), now.name)
    ):
        return target, False
    if _SURROGATES.search(new):
        raise ToolError(
            f"{file} has bytes that are not valid {encoding.name}, so it cannot be converted to {now.name}. "
            "Nothing was changed. Repair them first, or keep the declaration."
        )
    return target, True


def readable(data: bytes) -> str:
    """A piece of a file, or a program's output, only to be shown."""
    return data.decode(guess(data + b"\n"), "replace")


def legible(text: str) -> str:
    """Each byte that could not be decoded becomes one U+FFFD."""
    return text if text.isascii() else _SURROGATES.sub("\ufffd", text)
