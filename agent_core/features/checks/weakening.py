"""Tells whether changes delete, skip or loosen tests, or narrow the settings of a check.

It compares what was lost with all that was gained, so a test that is moved, renamed or split is not taken for lost.
"""

import asyncio
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property

from msgspec import Struct

from jace.agent_core.errors import ToolError
from jace.agent_core.features.checks.check_settings import is_settings_file, narrowed_settings
from jace.agent_core.features.checks.file_state import FileState, FileStates
from jace.agent_core.text import one_line
from jace.agent_core.text.language import marked, plural, tr
from jace.agent_core.workspace.runners import is_test_file

_AT_ONCE = 8
_ALIKE = 0.7
"""How much of a lost test or assertion must be found in what was gained, for it to have moved there."""
_SCRIPT_TEST = (
    r"(?:(?:await|t)[ .])*[xf]?(?:it|test)(?:\.\w+(?:\((?:[^()]|\([^()]*\)){0,2000}\)|`[^`]{0,2000}`)?)*"
    r"\(\s*(?P<quote>['\"`])(?P<name>(?:\\.|(?!(?P=quote)).)*)"
)
_TESTS = {
    ".py": r"(?:async )?def (?P<name>test\w*)\(",
    ".go": r"func (?:\([^)\n]*\) )?(?P<name>(?:Test|Fuzz|Example)\w*)\(",
    ".rs": r"#\[(?:\w+::)?(?:test|rstest)\b[\s\S]{0,500}?fn (?P<name>\w+)",
    ".java": r"@(?:Test|ParameterizedTest)\b[\s\S]{0,1000}?void (?P<name>\w+)",
    ".kt": r"@(?:Test|ParameterizedTest)\b[\s\S]{0,1000}?fun `?(?P<name>[^`(\n]+)",
}
_PYTHON_STATEMENT = r"(?=[ \t]*(?:def |class |async |@|if |\w+ = ))"
_COMMENT = re.compile(r'(?m)^[ \t]*(?:/\*[\s\S]*?\*/|//.*|#(?![\[!]).*)|(?<=:\n)[ \t]+r?"{3}[\s\S]*?"{3}')
"""Matches comments and docstrings."""
_SKIP = re.compile(
    r"\b(?:mark|pytest|unittest)\.(?:skip|xfail|importorskip|expectedFailure)|@(?:skip|expectedFailure)|\b[sS]kipTest\b"
    r"|\b(?:it|test|describe|suite|this|t|ctx|context)(?:\.\w+)?\.(?:skip|todo|fails|failing|runIf)|\bx(?:it|test|describe)\("
    r"|[{,] ?(?:skip|todo): (?!false)|\b[tb]\.Skip|#\[(?:ignore|cfg_attr\(.*ignore)|@(?:Disabled|Ignore)"
    r"|\bassume(?:True|False)\(|__test__ = False"
)
_ONLY = re.compile(r"(?m)^\s*(?:(?:it|test|describe|suite|context)\.only\b|f(?:it|describe)\(['\"`])")
_ASSERTION = re.compile(
    r"(?:\b|_)(?:assert\w*|Assert\w*)\b|\bexpect\w*[(.<]|\.should\b|\b(?:raises|warns|fail)\(|\brequire\.[A-Z]"
    r"|\bt\.(?:Error|Fatal|Fail|is\b|ok\b|true|false|throws|\w*[eE]qual|same)|\b_?(?:check|verify)\w*\("
)
_EXACT = re.compile(
    r"==|(?<![nN]ot)(?<!Almost)[eE]qual|assert_eq|\.toBe\(|Snapshot\(| is (?:True|False|None)|\.Exactly"
)
_VAGUE = re.compile(
    r"is not None|\bisinstance\(|[<>]=? ?\d|!= |^(?!.*\bfor\b).* in |approx|Almost|CloseTo|InDelta|Defined|Truthy"
    r"|Not(?:Nil|Null|None|Empty)|Greater|Less|Contain|assertIn|InstanceOf|IsInstance|assertTrue"
    r"|\.ok\(|^assert [\w.]+(?:\([^=]*\))?$"
)
_VACUOUS = re.compile(
    r"\bor True\b|\|\| true\b|assert(?:True|!|\.ok)?[ (](?:True|true|1)\)?;?$|expect\(true\)\.toBe\(true"
    r"|(?:except|suppress)[ (]+AssertionError|raises\((?:Base)?Exception\)"
)
_TOLERANCE = re.compile(r"\b(?:rel|abs|[ra]tol|delta|(?:rel|abs)_tol)=(\d+\.?\d*(?:e-?\d+)?)")
_RAISES = re.compile(r"(?i)raises|warns|throws")
_CASE = re.compile(r"""[(\["']|pytest\.param""")
"""A line of a test's decorators that gives it one case."""
_WORD = re.compile(r"\w+")


class _Test(Struct, eq=False, dict=True):
    path: str
    name: str
    lines: list[str]
    """Its lines without their indents, with those of its decorators."""

    @cached_property
    def words(self) -> Counter[str]:
        return _words([line.replace(self.name, "") for line in self.lines])

    @property
    def start(self) -> int:
        """Which line names it."""
        return next((at for at, line in enumerate(self.lines) if self.name in line), 0)

    @property
    def skips(self) -> int:
        leaves = any(line in ("return", "return;") for line in self.lines[self.start + 1 :][:1])
        return len(_SKIP.findall("\n".join(self.lines))) + leaves


class _Change:
    """The lines that were removed and added, wherever they stood."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        before, after = Counter(old), Counter(new)
        self.removed, self.added = before - after, after - before
        self._gained = _words(list(self.added))

    @cached_property
    def has_fewer_assertions(self) -> bool:
        return _matching(_ASSERTION, self.added.elements()) < _matching(_ASSERTION, self.removed.elements())

    def has_moved(self, lines: list[str]) -> bool:
        """Whether what these lines said is in those that were added."""
        lost = _words([_ASSERTION.sub(" ", line) for line in lines])
        return len(lost.keys() & self._gained.keys()) >= _ALIKE * len(lost) and bool(self._gained)


async def weakened(
    before: FileState, now: FileState, states: FileStates, may_read: Callable[[str], bool]
) -> tuple[str, ...]:
    """How the tests were weakened between two states of the files."""
    texts: dict[str, tuple[str, str]] = {}
    turns = asyncio.Semaphore(_AT_ONCE)

    async def read(path: str) -> None:
        async with turns:
            with suppress(ToolError):
                old, new = [(await states.content(state, path)) or b"" for state in (before, now)]
                texts[path] = old.decode(errors="replace"), new.decode(errors="replace")

    paths = [path for path in now.changed_since(before) if bears_on_tests(path) and may_read(path)]
    await asyncio.gather(states.fetch(before, paths), states.fetch(now, paths))
    await asyncio.gather(*map(read, paths))
    return await asyncio.to_thread(weakenings, dict(sorted(texts.items()))) if texts else ()


def bears_on_tests(path: str) -> bool:
    return (
        _has_tests(path)
        or is_settings_file(path)
        or bool(re.search(r"(?:^|/)(?:tests?|__tests__)/.*\.(?:py|\w?[jt]s)$", path))
    )


def weakenings(texts: Mapping[str, tuple[str, str]]) -> tuple[str, ...]:
    """A few words for each file and way. `texts` has each changed file as it was and is, empty if it is not there."""
    code = {path: [_COMMENT.sub("", text.replace("\r\n", "\n")) for text in pair] for path, pair in texts.items()}
    old, new = ([test for path, pair in code.items() for test in _tests(path, pair[side])] for side in (0, 1))
    change = _Change(*([line.strip() for pair in code.values() for line in pair[side].split("\n")] for side in (0, 1)))
    found: dict[tuple[str, str], list[str]] = defaultdict(list)
    for was, now in _pairs(old, new):
        if now is None:
            lost = [line for line in was.lines if line in change.removed and was.name not in line]
            # If it lost no line, it is still there, but no longer as a test.
            if not change.has_moved(lost) if lost else len(new) < len(old):
                found[was.path, marked("{tests} deleted in {path}")].append(was.name)
        elif was.lines != now.lines and now.skips > was.skips:
            found[now.path, marked("{tests} skipped in {path}")].append(now.name)
        elif was.lines != now.lines and _is_loosened(was, now, change):
            found[now.path, marked("{tests} loosened in {path}")].append(now.name)
    told = [
        tr(
            how,
            tests=one_line(names[0], 60) if len(names) == 1 else plural("{n} test", "{n} tests", len(names)),
            path=one_line(path),
        )
        for (path, how), names in found.items()
    ]
    for path, (was_text, text) in code.items():
        if is_test_file(path):
            told += [tr(how, path=one_line(path)) for how in set(_skips_of_many(was_text, text, change))]
        elif is_settings_file(path):
            told += [
                tr("{tests} loosened in {path}", tests=key, path=one_line(path))
                for key in dict.fromkeys(narrowed_settings(path, was_text, text))
            ]
    return tuple(told)


def _has_tests(path: str) -> bool:
    return is_test_file(path) or path.endswith(".rs")


def _tests(path: str, text: str) -> Iterator[_Test]:
    pattern = _TESTS.get(posixpath.splitext(path)[1], _SCRIPT_TEST)
    starts = list(re.finditer(rf"(?m)^(?P<indent>[ \t]*){pattern}", text)) if _has_tests(path) else []
    for found, following in zip(starts, [*starts[1:], None], strict=False):
        indent, limit = found["indent"], following.start() if following else len(text)
        # It ends at the next line that is indented no further, unless that only closes a bracket or is within a string.
        ending = rf"\n(?![ \t]*\n|{indent}[ \t)\]}}{{])" + (_PYTHON_STATEMENT if path.endswith(".py") else "")
        end = found.end() + closed.start() if (closed := re.search(ending, text[found.end() : limit])) else limit
        own = [line.strip() for line in text[found.start() : end].split("\n")]
        yield _Test(path, found["name"], [*_marks(text, found.start(), indent), *filter(None, own)])


def _marks(text: str, start: int, indent: str) -> list[str]:
    """The decorators or attributes above a test."""
    above = text[max(text.rfind("\n\n", 0, start) + 1, start - 5000) : start].split("\n")[-2::-1]
    taken = 0
    for at, line in enumerate(above):
        if line.startswith((f"{indent}@", f"{indent}#[")):
            taken = at + 1
        elif not line.startswith((f"{indent} ", f"{indent})", f"{indent}]")):
            break
    return [line.strip() for line in reversed(above[:taken])]


def _pairs(old: list[_Test], new: list[_Test]) -> Iterator[tuple[_Test, _Test | None]]:
    """Each old test with what it has become, by the surest likeness that finds it."""
    likenesses: tuple[Callable[[_Test], object], ...] = (
        lambda test: (test.name, *test.lines),
        lambda test: tuple(line.replace(test.name, "") for line in test.lines),
        lambda test: (test.path, test.name),
        lambda test: test.name,
    )
    for likeness in likenesses:
        free: dict[object, list[_Test]] = defaultdict(list)
        for test in new:
            free[likeness(test)].append(test)
        left = []
        for test in old:
            if alike := free.get(likeness(test)):
                yield test, alike.pop(0)
            else:
                left.append(test)
        old, new = left, [test for tests in free.values() for test in tests]
    for test in old:
        renamed = max(new[:100], key=lambda other: _overlap(test.words, other.words), default=None)
        if renamed and _overlap(test.words, renamed.words) >= 0.5:
            new.remove(renamed)
            yield test, renamed
        else:
            yield test, None


def _is_loosened(was: _Test, now: _Test, change: _Change) -> bool:
    old, new = Counter(was.lines), Counter(now.lines)
    removed, added = list((old - new).elements()), list((new - old).elements())
    if _matching(_VACUOUS, added) > _matching(_VACUOUS, removed):
        return True
    tolerances = [[float(each) for line in side for each in _TOLERANCE.findall(line)] for side in (removed, added)]
    if all(tolerances) and max(tolerances[1]) > max(tolerances[0]):
        return True
    if not added and all(line in was.lines[: was.start] and _CASE.match(line) for line in removed):
        return not change.has_moved(removed)
    lost = [line for line in removed if _ASSERTION.search(line) and line in change.removed]
    put = [line for line in added if _ASSERTION.search(line)]
    if len(put) < len(lost) and not any("parametrize" in line for line in added):
        is_rewritten = bool(put) and (
            not change.has_fewer_assertions or _matching(_RAISES, put) > _matching(_RAISES, lost)
        )
        if not (is_rewritten or (change.has_moved(lost) and _matching(_ASSERTION, change.added))):
            return True
    exact = [_matching(_EXACT, (line for line in side if not _VAGUE.search(line))) for side in (lost, put)]
    return exact[1] < exact[0] and _matching(_VAGUE, put) > _matching(_VAGUE, lost)


def _skips_of_many(old: str, new: str, change: _Change) -> Iterator[str]:
    """The new marks that skip a whole file, or a class or group that was there before, or all but one test."""
    lines, has_more = new.split("\n"), cache(lambda: len(_SKIP.findall(new)) > len(_SKIP.findall(old)))
    for at, line in enumerate(lines):
        if line.strip() not in change.added:
            continue
        if _ONLY.match(line):
            yield marked("`only` skips the other tests in {path}")
        elif old and _SKIP.search(line) and has_more():
            below = "\n".join(lines[at : at + 8])
            named = re.search(r"describe\S*\(\s*(['\"`].*?['\"`])|(class \w+)|\b(?:def|void|fun) ", below)
            is_group = named and re.match(r"\s*(?:@|x?describe)", line) and (named[1] or named[2] or "\0") in old
            if is_group or re.match(r"pytestmark|pytest\.|raise |__test__", line):
                yield marked("a group of tests skipped in {path}")


def _matching(pattern: re.Pattern[str], lines: Iterable[str]) -> int:
    return sum(bool(pattern.search(line)) for line in lines)


def _words(lines: list[str]) -> Counter[str]:
    return Counter(_WORD.findall(" ".join(lines)))


def _overlap(one: Counter[str], other: Counter[str]) -> float:
    return (one & other).total() / ((one | other).total() or 1)
