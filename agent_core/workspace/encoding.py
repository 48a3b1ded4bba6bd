"""Finds a file's encoding, and decodes it so that encoding gives back the same bytes.

A declaration wins over a guess. It may be in the file itself, in `.gitattributes`, in `.editorconfig`, or in an answer
that the user gave before.
"""

import codecs
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict, replace

from jace.agent_core.errors import SettingsError, ToolError
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.state_file import StateFile
from jace.agent_core.settings.typed_file import read_typed
from jace.agent_core.text import with_line_feeds
from jace.agent_core.text.decoding import SURROGATES, Guess, by_bom, fits, guess_legacy, guess_wide, has_controls
from jace.agent_core.text.language import Message
from jace.agent_core.text.regex import regex
from jace.agent_core.workspace.globs import Glob

BOMS = {
    "utf-8": codecs.BOM_UTF8,
    "utf-16-le": codecs.BOM_UTF16_LE,
    "utf-16-be": codecs.BOM_UTF16_BE,
    "utf-32-le": codecs.BOM_UTF32_LE,
    "utf-32-be": codecs.BOM_UTF32_BE,
}

_END_CHARACTERS = 4096
_NAME = r"([\w.-]+)"
_XML = regex(rf"""\s*<\?xml\s[^>]*?\bencoding\s*=\s*["']{_NAME}""")
_CSS = regex(rf"""@charset\s+["']{_NAME}""")
_HTML = regex(rf"""<meta\s[^<>]*?\bcharset\s*=\s*["']?\s*{_NAME}""", re.IGNORECASE)
_HTML_COMMENT = regex(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_HTML_FILES = (".html", ".htm", ".xhtml", ".shtml")
_SCRIPT_FILES = (".py", ".pyi", ".pyw", ".pyx", ".rb", ".rake", ".gemspec")
_SCRIPT_START = regex(r"#!.*(?:python|ruby)")
_SCRIPT_LINE = regex(rf"[ \t\f]*#.*?coding[:=][ \t]*{_NAME}")
_CODING_LINE = regex(rf"[ \t]*#[ \t]*(?:en)?coding[ \t]*[:=][ \t]*{_NAME}\s*$", re.IGNORECASE)
_EMACS = regex(rf"\W*(?:\w+\s+)?-\*-(?:.*?[;\s])?coding:\s*{_NAME}.*?-\*-")
_VIM = regex(rf"\W*\b(?:vim?|ex):(?:.*?[\s:])?(?:fileencoding|fenc)={_NAME}")
_ALIASES = {"windows-31j": "cp932", "windows-874": "cp874", "x-gbk": "gbk", "x-sjis": "cp932"}
_WITH_BYTE_ORDER = {"utf-16": "utf-16-le", "utf-32": "utf-32-le", "utf-8-sig": "utf-8"}
_IN_BROWSERS = {"ascii": "cp1252", "iso8859-1": "cp1252", "gb2312": "gbk", "shift_jis": "cp932", "euc_kr": "cp949"}
_PROBE = b"plain \\u0041 +AGE- ~{ xn--a.\n"
"""Text that Python's codecs for escapes and host names change, and that a code page does not."""
SAMPLE_BYTES = 5_000_000
"""A paged read looks at this much of a file to find its encoding."""

_NOT_ASCII = regex(r"[^\x00-\x7f]+")
_ATTRIBUTE = "working-tree-encoding"


class Declared(Struct, frozen=True):
    name: str
    bom: bytes = b""
    """What a new file starts with."""


def is_wide(name: str) -> bool:
    """Whether the encoding takes several bytes for an ASCII character."""
    return name.startswith(("utf-16", "utf-32"))


def named(label: str) -> Declared | None:
    """The encoding that a person or a file means by `label`, or `None` if that is not one for text files."""
    # Emacs adds the line ends to a name, and writes latin2 as latin-2 or iso-latin-2.
    label = re.sub(r"-(?:unix|dos|mac)$", "", re.sub(r"^(?:iso-)?latin-", "latin", label.strip().lower()))
    plain = re.sub(r"-(?:bom|with-signature)$", "", label)
    try:
        found = codecs.lookup(_ALIASES.get(plain, plain)).name
        name = _WITH_BYTE_ORDER.get(found, found)
        if name in BOMS:
            return Declared(name, BOMS[name] if plain != label or found != name else b"")
        _PROBE.decode(name, "surrogateescape")  # This refuses codecs that give no text, such as base64.
        is_code_page = "escape" not in name and _PROBE.decode(name) == _PROBE.decode()
    except (LookupError, ValueError):
        return None
    return Declared(name) if is_code_page else None


def declared_in(text: str, file: str) -> Declared | None:
    """The encoding that a text declares near its start or end: by a coding line, a modeline, XML, HTML or CSS."""
    head = text[:_END_CHARACTERS]
    if found := next(filter(None, (named(match[1]) for match in _matches(text, file) if match)), None):
        return found
    meta = _HTML.search(_HTML_COMMENT.sub("", head)) if file.lower().endswith(_HTML_FILES) else None
    if meta and (found := named(meta[1])) and not is_wide(found.name):
        return Declared(_IN_BROWSERS.get(found.name, found.name))
    return None


def needs_declaration(text: str, file: str) -> bool:
    """Whether the file's language reads it as UTF-8 unless it declares otherwise."""
    return _is_script(text, file) or bool(_XML.match(text))


def _is_script(text: str, file: str) -> bool:
    return file.lower().endswith(_SCRIPT_FILES) or bool(_SCRIPT_START.match(text[:200]))


def _matches(text: str, file: str) -> Iterator[re.Match[str] | None]:
    head = text[:_END_CHARACTERS]
    first = with_line_feeds(head.rstrip()).split("\n", 5)
    yield _XML.match(head) or _CSS.match(head)
    if _is_script(text, file):
        # The interpreter looks only here, and at the second line only after a comment or a blank one.
        yield from map(_SCRIPT_LINE.match, first[: 2 if first[0].strip()[:1] in ("", "#") else 1])
        return
    for line in first[:2]:
        yield _CODING_LINE.match(line[:300]) or _EMACS.match(line[:300])
    last = with_line_feeds(text[-_END_CHARACTERS:].rstrip()).rsplit("\n", 5)
    yield from (_VIM.match(line[:300]) for line in first[:5] + last[-5:])


class Encoding(Struct, frozen=True):
    name: str = "utf-8"
    bom: bytes = b""
    bare_returns: bool = False
    """Whether every line ends with a carriage return alone, which decoding turns into a line feed."""
    guess: Guess | None = None
    """The guess, if nothing declares the encoding and the user has not confirmed it."""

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
            for character in sorted(set(SURROGATES.sub("", text))):
                if character.encode(self.name, "replace").decode(self.name, "replace") != character:
                    raise ToolError(
                        "{file} is encoded as {name}, which cannot hold {character!r}. Nothing was changed. Use an "
                        "escape or other characters, or ask the user about converting the file.",
                        file=file,
                        name=self.name,
                        character=character,
                    )
        return self.bom + text.encode(self.name, self.errors)


class Confirmed(Struct, frozen=True):
    """The user's answer about a guess. It holds for that file, and for others that get the same guess."""

    file: str
    guess: str
    clear: bool
    """Whether the guess had no rival. To correct a doubtful guess says nothing about files where it is clear."""
    encoding: str


class Hints(Struct, frozen=True):
    """What is known of a file's encoding apart from its own bytes."""

    declared: Declared | None = None
    """The encoding that `.gitattributes` or `.editorconfig` declares."""
    confirmed: tuple[Confirmed, ...] = ()
    problem: str | Message = ""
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


def with_line_ends(encoding: Encoding, text: str) -> Encoding:
    return replace(encoding, bare_returns="\r" in text and "\n" not in text)


def decode(data: bytes, file: str, hints: Hints = NO_HINTS) -> tuple[str, Encoding]:
    """Text without its BOM, and the encoding that turns it back into exactly `data`."""
    encoding = detect(data, file, hints, cut=False)
    if encoding is None:
        raise ToolError(
            "{file} is a binary file, so it cannot be changed as text. Use a command that knows its format.", file=file
        )
    body = data[len(encoding.bom) :]
    if (text := _reversibly(body, encoding)) is None:
        if encoding.name.startswith("utf"):
            raise ToolError(
                "{file} is damaged {name} text. Repair it with a command first.", file=file, name=encoding.name
            )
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
    if SURROGATES.search(new):
        raise ToolError(
            "{file} has bytes that are not valid {name}, so it cannot be converted to {other}. Nothing was "
            "changed. Repair them first, or keep the declaration.",
            file=file,
            name=encoding.name,
            other=now.name,
        )
    return target, True


def hints_for(path: Path, config: Config) -> Hints:
    """What the project says of a file's encoding. A file that cannot be read is named in `problem`, not raised."""
    try:
        declared = _by_git(path) or _by_editorconfig(path)
        stored = _answers_file(config)
        answers = stored.read().get("answers") if os.access(stored.path, os.F_OK) else None
        return Hints(declared, tuple(stored.shaped(answers, list[Confirmed])) if answers else ())
    except SettingsError as error:
        return Hints(problem=Message.of(error))


def remember(answer: Confirmed, config: Config) -> None:
    stored = _answers_file(config)
    with stored.edit() as data:
        earlier = stored.shaped(data.get("answers", []), list[Confirmed])
        data["answers"] = [asdict(each) for each in (answer, *earlier)]


def _answers_file(config: Config) -> StateFile:
    return StateFile(_answers_path(config.folder("state"), config.project_key))


@lru_cache(maxsize=16)
def _answers_path(state: Path, project_key: str) -> Path:
    return state / "encodings" / f"{project_key}.json"


def _files_above(path: Path, name: str, top: str = "") -> Iterator[tuple[Path, str]]:
    """Each file of this name in the folders above `path`, nearest first, up to the folder that holds `top`."""
    for folder in _folders_from(os.path.dirname(path)):  # noqa: PTH120
        if os.access(f"{folder}{os.sep}{name}", os.R_OK):
            yield folder / name, read_typed(folder / name, missing_ok=True)
        if top and os.access(f"{folder}{os.sep}{top}", os.F_OK):
            return


@lru_cache(maxsize=256)
def _folders_from(folder: str) -> tuple[Path, ...]:
    return Path(folder), *Path(folder).parents


def _by_git(path: Path) -> Declared | None:
    """What `.gitattributes` declares. It is read here, since `git check-attr` for each call would be slow."""
    for file, text in _files_above(path, ".gitattributes", top=".git"):
        for line in reversed(text.split("\n") if _ATTRIBUTE in text else []):
            pattern, *attributes = line.split() or ["#"]
            values = [each.partition("=")[2] for each in attributes if each.lstrip("-!").startswith(_ATTRIBUTE)]
            if values and not pattern.startswith("#") and Glob(pattern).matches(path.relative_to(file.parent).parts):
                return named(values[-1])
    return None


def _by_editorconfig(path: Path) -> Declared | None:
    # Reading them first also keeps the library from opening a pipe or a device.
    found = [file for file, text in _files_above(path, ".editorconfig") if "charset" in text.lower()]
    if not found:
        return None
    import editorconfig

    try:
        declared = named(editorconfig.get_properties(str(path)).get("charset", ""))
    except (editorconfig.EditorConfigError, ValueError, RecursionError) as error:
        reason = (
            Message("Save it as UTF-8.") if isinstance(error, UnicodeError) else Message("Fix it: {error}", error=error)
        )
        raise SettingsError(
            "{found}, or an .editorconfig above it, cannot be read. {reason}", found=found[0], reason=reason
        ) from None
    return Declared(declared.name, BOMS[declared.name]) if declared and is_wide(declared.name) else declared
