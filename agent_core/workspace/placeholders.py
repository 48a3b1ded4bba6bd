"""Refuses text that only stands for a file's content: line numbers, Jace's own markers, and "rest unchanged".

Only the lines that a change adds are judged, so whatever the file already has can stay.
"""

import re
from collections.abc import Callable, Iterator

from msgspec import Struct

from jace.agent_core.errors import ToolError
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message
from jace.agent_core.workspace.diffs import changes
from jace.agent_core.workspace.paging import NUMBER_EVERY

_GUTTER = re.compile(r"[ \t]*(\d{1,9})│(.*)", re.DOTALL)
_OTHER_GUTTER = re.compile(r" +(\d{1,9})[\t→](.*)", re.DOTALL)
"""Line numbers as `cat -n` and other agents print them. A table may too, so they count only before the old line."""
_NUMBER = r"[\d,]+"
_RECALL = r"""the recall tool rereads it: \{\\?"id\\?": ?\d+\}\]"""
_MARKER = re.compile(
    "|".join(
        [
            rf"\[(?:… removed|Removed to save context|Cut short to fit the window); {_RECALL}",
            r"\[Shown: lines \d+-\d+(?: of \d+)?\. Go on with offset=\d+\.\]",
            r"\[The rest defines, by line\. Read what you need with offset and limit\.\]",
            r"\[Edit these cells as text: [^\n]{0,100} are outputs\.\]",
            r"\[This notebook is shown and edited as plain text, because [^\n]{0,200}\.\]",
            r"\[Line \d+ is too long and was cut\. Go on with offset=\d+, column=\d+\.\]",
            r"\[Cut here\. For the rest, read_file with offset=\d+\.\]",
            r"\[Read as [\w-]+, which is a guess: the file is not valid UTF-8\.\]",
            rf"\[{_NUMBER} bytes left out, lines \d+-\d+\]",
            rf"\[{_NUMBER} more characters(?: cut|: recall again with offset \d+)?\]",
            r"\[… cut to fit[^\]\n]{0,200}\]",
            r"^\[(?:The file is empty|The user removed this from the conversation)\.\]$",
        ]
    )
)
_QUOTES = "\"'`"

_ELLIPSIS = re.compile(r"\.{3,}|…+|。{3,}")
_OPENER = re.compile(
    r"""(?:^|(?<=[\s{(;>]))(?:#|//|/\*|<!--|<%|\(\*|\{[-#]|--\s)|^\s*(?:[;%!*'"(\[<]|--|::|(?i:@?rem)\s)"""
)
_WORD = re.compile(r"[a-z']+|[^\W\d_a-z]+")
_THING = (
    r"(?:code|file|contents?|class(?:es)?|functions?|methods?|module|implementations?|imports?|tests?|lines|logic|body"
    r"|components?|config(?:uration)?|settings|styles?|rules|routes|fields|props|properties|cases|sections?|script"
    r"|document|template|markup|html|css|definitions|handlers|entries|text)"
)
_SAME = (
    r"(?:(?:is|are|remains?|stays?|kept|left) )?(?:(?:exactly )?(?:the )?same(?: as (?:before|above|the original))?"
    r"|unchanged|unmodified|untouched|as before|as is|omitted(?: for brevity)?)"
)
_KEPT = rf"(?:{_SAME}|(?:goes |go )?here)"
_REST = rf"(?:the )?(?:rest|remainder)(?: of(?: the| your| this)?(?: \w+){{0,2}} {_THING})"
_OTHERS = (
    rf"(?:(?:all|the|your|keep) )*(?:existing|remaining|other|previous|original|unchanged)(?: \w+){{0,2}} {_THING}"
)
_CHINESE_REST = r"(?:其余|其餘|其他|其它|剩余|剩餘|剩下|余下|以下|以上|后续|後續|后面|前面|原有|原来|现有|現有|已有)"
_CHINESE_THING = (
    r"的?(?:代码|代碼|程式碼|内容|內容|部分|方法|函数|函數|逻辑|邏輯|配置|实现|實現|文件|测试|导入|字段|样式)"
)
_CHINESE_KEPT = r"(?:均|都)?(?:(?:保持)?(?:不变|不變)|保持原样|省略|略|同上|未修改|无变化)"
_CERTAIN = re.compile(
    rf"{_REST}(?: {_KEPT})?|(?:{_OTHERS}|(?:the )?rest|everything else) {_KEPT}"
    rf"|keep (?:the )?rest (?:as is|unchanged)|(?:{_THING} )?(?:omitted|truncated) for brevity"
    rf"|(?:文件的?)?{_CHINESE_REST}(?:{_CHINESE_THING}){{0,2}}{_CHINESE_KEPT}"
    rf"|(?:此处|此處|这里)?省略{_CHINESE_REST}?(?:{_CHINESE_THING})+"
)
"""Comments that can only be placeholders, if this is all that they say."""
_BESIDE_ELLIPSIS = re.compile(
    rf"(?:{_REST}|{_OTHERS})(?: \w+){{0,4}}|(?:\w+ ){{0,4}}(?:unchanged|omitted|(?:same )?as before)|(?:the )?rest|snip"
    rf"|{_CHINESE_REST}\w{{0,6}}{_CHINESE_THING}\w{{0,6}}|\w{{0,12}}(?:不变|不變|省略)\w{{0,8}}"
)
_LIKELY = re.compile(rf"{_BESIDE_ELLIPSIS.pattern}|(?:\w+ ){{0,6}}(?:{_SAME}|no changes?)(?: \w+){{0,2}}|同上|略")
"""Likely placeholders. An ordinary comment may say this too, so they count only in the place of lost lines."""
_PROSE_FILES = (".md", ".mdx", ".markdown", ".rst", ".txt", ".adoc")
_ELLIPSIS_IS_CODE = (".py", ".pyi", ".pl", ".pm")
_LONGEST_PLACEHOLDER = 200
_LOST_LINES = 3


class _Added(Struct, frozen=True):
    number: int
    text: str
    lost: int
    """How many more lines the change removes at this place than it adds."""
    quoted: bool
    """Whether it is within a Markdown code block or a string of several lines."""


def refuse_placeholders(old: str, new: str, file: str, mask: Callable[[str], str] = str) -> None:
    """Raise `ToolError` if the file's text gains a placeholder in going from `old` to `new`."""

    def refusal(line: _Added, what: Message, advice: Message) -> ToolError:
        # It is masked before it is cut, since a part of a secret is not known for one.
        shown = "".join(mask(new).split("\n")[line.number - 1 : line.number])
        return ToolError(
            "{file} was not changed: its line {number}, {shown!r}, {what}. {advice}. If the user wants these "
            "very characters in the file, write them with a command.",
            file=file,
            number=line.number,
            shown=one_line(shown, 80),
            what=what,
            advice=advice,
        )

    before, after = old.split("\n"), new.split("\n")
    added = list(_added(before, after, file))
    if line := _numbered(added, before, file.lower().endswith(_PROSE_FILES)):
        what = Message(
            "starts with a line number and a separator, which a read adds and which are not part of the file"
        )
        raise refusal(line, what, Message("Send the text without them"))
    for line in added:
        if "[" in line.text and _has_marker(line):
            what = Message("holds a marker that Jace put in the place of text that it did not show you")
            raise refusal(line, what, Message("Read or recall the real text, and send that"))
        if len(line.text) <= _LONGEST_PLACEHOLDER and _stands_for_content(line, file):
            what = Message(
                "is a placeholder for content. It would be written as it is, and what it stands for would be missing"
            )
            raise refusal(
                line, what, Message("Send every line in full, or use edit_file on just the lines that change")
            )


def _added(before: list[str], after: list[str], file: str) -> Iterator[_Added]:
    """The lines that are not blank and that the file had nowhere."""
    places = changes(before, after)
    had = {line.strip() for line in before}
    fences = ("```", "~~~") if file.lower().endswith(_PROSE_FILES) else ('"""', "'''", "`")
    counts, counted = [0] * len(fences), 0
    for a, b, c, d in places:
        for index in range(c, d):
            if (bare := after[index].strip()) and bare not in had:
                passed, counted = "\n".join(after[counted:index]), index
                counts = [count + passed.count(fence) for count, fence in zip(counts, fences, strict=True)]
                quoted = any(count % 2 for count in counts)
                yield _Added(index + 1, after[index].rstrip("\r"), (b - a) - (d - c), quoted)


def _numbered(added: list[_Added], before: list[str], is_prose: bool) -> _Added | None:
    """A line that has a read's number. A table drawn with │ has more than one in a row, or is in the file already."""
    found = [(line, match) for line in added if "│" in line.text and (match := _GUTTER.match(line.text))]
    others = [(line, match) for line in added if (match := _OTHER_GUTTER.match(line.text))]
    for line, match in (*found, *others):
        number, rest = int(match[1]), match[2].strip()
        if rest and 0 < number <= len(before) and before[number - 1].strip() == rest and not line.quoted:
            return line
    if not found or any(_GUTTER.match(line) for line in before) or all("│" in match[2] for _, match in found):
        return None
    if found[0][0] is added[0] and len(found) * 2 >= len(added):
        return added[0]
    places = {line.number for line, _ in found}
    for line, match in found:
        # A read's numbers stand apart, and those of a table or a listing follow each other.
        apart = int(match[1]) % NUMBER_EVERY == 0 and places.isdisjoint((line.number - 1, line.number + 1))
        if (apart and not (line.quoted and is_prose)) or (int(match[1]) == line.number and not line.quoted):
            return line
    return None


def _has_marker(line: _Added) -> bool:
    """Whether a line has a marker outside quotes and code blocks. A call's stub counts anywhere."""
    for match in _MARKER.finditer(line.text):
        start, end = line.text[: match.start()], line.text[match.end() :]
        if match[0].startswith("[… removed"):
            mentioned = start[-1:] == end[:1] != "" and end[0] in _QUOTES
        else:
            mentioned = (line.quoted and line.lost <= 0) or any(quote in start and quote in end for quote in _QUOTES)
        if not mentioned:
            return True
    return False


def _stands_for_content(line: _Added, file: str) -> bool:
    text, lost = line.text, line.lost >= _LOST_LINES
    if _ELLIPSIS.fullmatch(text.strip()):
        return lost and not (file.endswith(_ELLIPSIS_IS_CODE) and text[0] in " \t")
    if line.quoted and not lost:
        return False
    opener = _OPENER.search(text)
    if not (opener or line.lost > 0 or _ELLIPSIS.match(text.lstrip())):
        return False
    start = opener.start() if opener else 0
    if any(text.count(quote, 0, start) % 2 for quote in _QUOTES):
        return False
    comment = text[start:].strip()
    # A line that closes its quote is a string. One that only opens it is a comment of Visual Basic or Vim.
    if comment[0] in _QUOTES and comment[0] in comment[1:]:
        return False
    words = _WORD.findall(comment.lower())
    said = (" " if "".join(words).isascii() else "").join(words[1:] if words[:1] == ["rem"] else words).strip("' ")
    dotted = bool(_ELLIPSIS.search(comment))
    if not (opener or _ELLIPSIS.match(comment)):
        # This is code or prose, in which only a line that says nothing else counts.
        return not re.search(r"[=(_{`\"]", text) and bool(_CERTAIN.fullmatch(said))
    if opener and comment[0] in "([<*!%" and re.search(r"[_=\"]|\.\.\.\w+[\]),]", comment):
        return False
    if _CERTAIN.fullmatch(said) or (dotted and " " in comment and _BESIDE_ELLIPSIS.fullmatch(said)):
        return True
    return lost and bool(opener) and ((dotted and not said) or bool(_LIKELY.fullmatch(said)))
