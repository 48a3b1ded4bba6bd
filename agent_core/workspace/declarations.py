"""Finds the encoding that a file declares in its own text: a coding line, a modeline, XML, HTML or CSS."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass

BOMS = {
    "utf-8": codecs.BOM_UTF8,
    "utf-16-le": codecs.BOM_UTF16_LE,
    "utf-16-be": codecs.BOM_UTF16_BE,
    "utf-32-le": codecs.BOM_UTF32_LE,
    "utf-32-be": codecs.BOM_UTF32_BE,
}

_END_CHARACTERS = 4096
_NAME = r"([\w.-]+)"
_XML = re.compile(rf"""\s*<\?xml\s[^>]*?\bencoding\s*=\s*["']{_NAME}""")
_CSS = re.compile(rf"""@charset\s+["']{_NAME}""")
_HTML = re.compile(rf"""<meta\s[^<>]*?\bcharset\s*=\s*["']?\s*{_NAME}""", re.IGNORECASE)
_HTML_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_HTML_FILES = (".html", ".htm", ".xhtml", ".shtml")
_SCRIPT_FILES = (".py", ".pyi", ".pyw", ".pyx", ".rb", ".rake", ".gemspec")
_SCRIPT_START = re.compile(r"#!.*(?:python|ruby)")
_SCRIPT_LINE = re.compile(rf"[ \t\f]*#.*?coding[:=][ \t]*{_NAME}")
_CODING_LINE = re.compile(rf"[ \t]*#[ \t]*(?:en)?coding[ \t]*[:=][ \t]*{_NAME}\s*$", re.IGNORECASE)
_EMACS = re.compile(rf"\W*(?:\w+\s+)?-\*-(?:.*?[;\s])?coding:\s*{_NAME}.*?-\*-")
_VIM = re.compile(rf"\W*\b(?:vim?|ex):(?:.*?[\s:])?(?:fileencoding|fenc)={_NAME}")
_ALIASES = {"windows-31j": "cp932", "windows-874": "cp874", "x-gbk": "gbk", "x-sjis": "cp932"}
_WITH_BYTE_ORDER = {"utf-16": "utf-16-le", "utf-32": "utf-32-le", "utf-8-sig": "utf-8"}
_IN_BROWSERS = {"ascii": "cp1252", "iso8859-1": "cp1252", "gb2312": "gbk", "shift_jis": "cp932", "euc_kr": "cp949"}
_PROBE = b"plain \\u0041 +AGE- ~{ xn--a.\n"
"""Text that Python's codecs for escapes and host names change, and that a code page does not."""


@dataclass(frozen=True)
class Declared:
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
    """Only the start and the end of the text are looked at."""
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
    first, last = (re.split(r"\r\n?|\n", part.rstrip()) for part in (head, text[-_END_CHARACTERS:]))
    yield _XML.match(head) or _CSS.match(head)
    if _is_script(text, file):
        # The interpreter looks only here, and at the second line only after a comment or a blank one.
        yield from map(_SCRIPT_LINE.match, first[: 2 if first[0].strip()[:1] in ("", "#") else 1])
        return
    for line in first[:2]:
        yield _CODING_LINE.match(line[:300]) or _EMACS.match(line[:300])
    yield from (_VIM.match(line[:300]) for line in first[:5] + last[-5:])
