"""Finds and writes `@` mentions. It knows only text, not what exists."""

import re
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

Kind = Literal["path", "image", "clipboard", "resource"]

_CHINESE_PUNCTUATION = "，。、；：！？（）【】《》〈〉「」『』“”‘’…—～"
# After these an `@` is part of an e-mail address, a URL or a diff, or is escaped.
_AT = r"(?<![A-Za-z0-9_.+/\\@-])[@＠]"
_BARE = rf'(?:[^\s@"<>`{_CHINESE_PUNCTUATION}]|(?<=[A-Za-z0-9/])@)'
_LINES = r"(?::|#L?)(?P<first>\d{1,9})(?:(?P<dash>-)L?(?P<last>\d{1,9})?|:\d+)?"
_QUOTED = r'"[^"\n]+"|<[^<>\n]+>|“[^“”\n]+”'
_MENTION = re.compile(rf"{_AT}(?P<image>image:)?(?:(?P<quoted>{_QUOTED})(?:{_LINES})?|(?P<bare>{_BARE}{{1,1000}}))")
_TYPING = re.compile(
    rf'{_AT}(?:(?:"(?P<folder>[^"\n]+/)")?(?P<bare>{_BARE}*)|"(?P<quoted>[^"\n]*)|<(?P<angled>[^<>\n]*))\Z'
)
_CODE = re.compile(r"^[ \t]*(?P<fence>```|~~~)[^`\n]*$(?s:.*?)(?:^[ \t]*(?P=fence)|\Z)|`[^`\n]+`", re.MULTILINE)
_DECORATOR = re.compile(
    r"@(?P<name>[A-Za-z_][\w.]*)"
    r"(?:\(|\s*\n(?:[ \t]*@.*\n){0,9}[ \t]*(?:def|class|async|public|private|protected|fun|export) )",
    re.ASCII,
)
# Where a sentence may go on with no space: at punctuation, or where Chinese follows a Latin name.
_PROSE = re.compile(r"[,;:!?'*()\]}]|\.(?![A-Za-z0-9/])|(?<=[A-Za-z0-9/])[^\x00-\x7f]")
_PATH_AND_LINES = re.compile(rf"(?P<path>.+?){_LINES}")


class Mention(Struct, frozen=True):
    kind: Kind
    """`@path`, `@image:PATH`, `@clipboard` or `@server:scheme://path`."""
    target: str
    """Without `@`, `image:` and quotes."""
    start: int
    end: int
    quoted: bool = False
    doubtful: bool = False
    """Whether it stands where a decorator would, as in `@app.get(`, and so counts only if there is such a file."""


class Reading(Struct, frozen=True):
    """One way to understand a mention of a path."""

    path: str
    first: int | None = None
    last: int | None = None


def without_code(text: str) -> str:
    """The text with spaces in place of its code."""
    return _CODE.sub(lambda code: " " * len(code[0]), text.replace("\0", " "))


def find_mentions(text: str) -> Iterator[Mention]:
    """The mentions in a text. E-mail addresses, decorators and anything in code are not mentions."""
    prose = without_code(text)
    for match in _MENTION.finditer(prose):
        decorator = _DECORATOR.match(prose, match.start())
        if decorator and "." not in decorator["name"]:
            continue
        quoted = match["quoted"]
        target = quoted[1:-1] + prose[match.end("quoted") : match.end()] if quoted else match["bare"]
        kind = "image" if match["image"] else _kind(target, bool(quoted))
        yield Mention(kind, target, *match.span(), quoted=bool(quoted), doubtful=bool(decorator))


def readings(mention: Mention) -> Iterator[Reading]:
    """The paths that a mention may mean, longest first. Only the disk tells where `@a.py里面` ends."""
    target = mention.target
    cuts = [] if mention.quoted else [match.start() for match in _PROSE.finditer(target, 1)][:20]
    for end in (len(target), *reversed(cuts)):
        yield Reading(target[:end])
        if ranged := _PATH_AND_LINES.fullmatch(target[:end]):
            first = int(ranged["first"])
            last = int(ranged["last"]) if ranged["last"] else None if ranged["dash"] else first
            yield Reading(ranged["path"], first, last)


def being_typed(text: str, cursor: int) -> tuple[int, str] | None:
    """Where the mention that reaches up to the cursor starts, and its path so far."""
    match = _TYPING.search(text, max(0, cursor - 1000), cursor)
    return (match.start(), "".join(filter(None, match.groups()))) if match else None


def written(path: str) -> str:
    """The mention of a path, quoted if it would otherwise be read as something else."""
    if [(found.kind, found.target) for found in find_mentions(f"@{path}")] == [("path", path)]:
        return f"@{path}"
    return f"@<{path}>" if '"' in path else f'@"{path}"'


def _kind(target: str, quoted: bool) -> Kind:
    if re.match(r"[\w.-]+:(?:[A-Za-z][\w+.-]*:)?//", target):
        return "resource"
    return "clipboard" if not quoted and re.match(r"clipboard(?![\w/-]|\.\w)", target, re.ASCII) else "path"
