"""Tells what each line of a test run, build or lint is, by its shape and not by the program that wrote it."""

import re
from itertools import groupby
from typing import Literal

from msgspec import Struct

Kind = Literal[
    "title",  # names a failed test or a section
    "diagnostic",  # opens an error or a warning
    "frame",  # a place in the project, with no message
    "library",  # a frame outside the project
    "pointed",  # the line of source that a failure is about
    "source",  # source around it
    "aside",  # a variable's value, or what a test printed
    "passed",  # a passed test, or progress
    "totals",
    "noise",
    "text",
]

_LONGEST = 1200
_FILE = r"(?:file://|[A-Za-z]:(?=\\))?[\w@~+./\\-]{1,300}\.[A-Za-z]\w{0,7}"
PLACE = re.compile(
    rf'File "([^"]+)", line (\d+)'
    rf"|(?<![\w@~+./\\:-])({_FILE})(?::\[?|\((?=\d+(?:,\d+)?\))| (?:on )?line )(\d+)(?:[:,]\d+)?(?:\]|\)(?=:))?"
)
ERROR_WORD = re.compile(
    r"(?i:\b(?:errors?|err!|fail(?:s|ed|ure|ures)?|fatal|panic(?:ked)?|traceback|undefined reference|segmentation)\b)"
    r"|\w(?:Error|Exception)\b|错误|失败|异常"
)
WARNING_WORD = re.compile(r"(?i:\bwarn(?:ings?)?\b)|\wWarning\b|警告")
SOME_FAILED = re.compile(
    r"(?i)\b[1-9]\d* (?:tests? )?(?:fail|error|problem)|(?:fail\w*|errors)[:= ]+[1-9]|(?-i:\bFAIL)"
    r"|[1-9]\d* ?[个项条]?(?:测试|用例)?(?:失败|错误)|失败[:： ]+[1-9]"
)
DURATION = re.compile(r"[(\[]?\b\d+(?:\.\d+)? ?m?s\b[)\]]?")
MARK = re.compile(
    r"^\s*(?:(?:--- |\[ *)?(?:FAIL(?:ED|URE)?\b|ERROR(?=: \S+ \(| \S+\.py(?:::| - |$)))(?: *\]|:)?"
    r"|not ok\b(?: \d+)?(?: -)?|[✖✘✗✕×●❌](?: \[\w+\]:)?|\d+\)(?= )|\[?失败[\]:： ])"
    r"|(?:\.\.\. (?:FAIL(?:ED)?|ERROR)|(?<=\S) (?:FAILED|ERROR)(?: +\[ *\d+%\])?|<<< \w+!)$"
)
"""What says, before or after a test's name, that it failed."""
BANNER = re.compile(r"\s*[-=_⎯─━*]{3,} (.*[^\W_].*?) [-=_⎯─━*]+$")

_PASSED = re.compile(
    r"^\s*(?:[✓✔√]|ok\s+\S|PASS(?:ED)?\b|--- PASS|=== (?:RUN|PAUSE|CONT|NAME)|# Subtest:|\[ *(?:OK|RUN|PASS) *\]"
    r"|\[?通过[\]:： ]|(?:\[INFO\] )?(?:Compiling|Checking(?= \S+ v\d)|Download(?:ing|ed)|Collecting|Using cached) \S"
    r"|\[INFO\] Running [\w.$]+$"
    r"|Requirement already satisfied|\[ *\d+%\] |\[\d+/\d+\] (?:Build|Compil|Link)|[.sxFE]{10,}$)"
    r"|\.\.\. ?(?:ok|OK|通过)$|\bPASSED(?: +\[ *\d+%\])?$|(?:^| )[.sxXFE]+ +\[ *\d+%\]$"
    r"|\d%\s*[|\[][ #=>█-▏-]{5}|━{10} +\d"
)
_STEP_FAILED = re.compile(
    r"\s*(?:\[[ \d%/]+\] |(?:\[INFO\] )?(?:Compiling|Download|Collecting)).* (?i:failed|error|crashed)(?:[: ]|$)"
)
"""A line that starts as progress does. The name of a passed test may hold the same words."""
_COUNTED = (
    r"(?:pass(?:ed|ing)?|fail(?:ed|ing|ures?)?|errors?|warnings?|problems?|skipped|(?:sub)?tests?|examples|specs)"
)
_TOTALS = re.compile(
    rf"^(?:[^\w>]*|\[\w+\] )(?:(?:Tests?(?: \w+)?:?|Found|Ran|test result: \w+\.) +)?\d+ {_COUNTED}\b"
    rf"|^[#ℹ] (?:{_COUNTED}|suites|cancelled|todo) +\d+$|Tests run: \d|^(?:OK|FAILED)(?: \(.*\))?$|^(?:PASS|FAIL)$"
    r"|^FAIL\t|^\s*Finished\b|BUILD (?:SUCCESS|FAIL)|^Successfully (?:installed|built)|^\[100%\] Built"
    r"|\d ?[个项条]?(?:测试|用例)?(?:通过|失败|错误)|(?:通过|失败)[:： ]+\d+(?:$|[ ,，个])"
)
_SEVERITY = r"(?i:(?:fatal )?error|warning|错误|警告)"
_DIAGNOSTIC = re.compile(
    rf"(?:\[[A-Z]+\] )?{_FILE}(?:(?::\d+|\(\d+(?:,\d+)?\))(?::\d+)?(?::| -)? *{_SEVERITY}"
    rf"|:(?:\d+:\d+:?|\[\d+,\d+\]) (?! *(?:note|附注|required|in )\b) *\S)|(?:error|warning|panic)(?:\[\w+\])?: "
)
_IN_FILE = re.compile(rf"\s+(\d+:\d+)\s+({_SEVERITY}\s.*)")
_FRAME = re.compile(
    r"""\s*+(?:(?:at|from|-->|❯|›|#\d*|location:) |File "|(?:async |new )?(?:\S+ )?\(?\S+:\d+\)?"""
    r"(?::(?: in \S+| [A-Z]\w+)?| \+0x\w+)?$)"
)
_LIBRARY = re.compile(
    r"(?:site|dist)-packages|node_modules|\bnode:\w|[/\\][Ll]ib[/\\](?:python|ruby)|<frozen |/rustc/|\.cargo/registry"
    r"|/pkg/mod/|/src/(?:runtime|testing|reflect)/|/gems/|(?<![\w.])/usr/(?:lib|include)"
    r"|\((?:<anonymous>|index \d+)\)|\(native\)"
    r"|at (?:javax?|jdk|sun|org\.(?:junit|apache\.maven|gradle|opentest4j))\."
)
_FUNCTION = re.compile(r"\s*\d+: \S.*|[\w./*()-]+\(.*\)|created by .*")
_GUTTER = re.compile(r"\s*(?:(>)\s*)?\d+ ?[|│]")
_UNDERLINE = re.compile(r"(?:E|\s*[|│])?\s*[~^-]*\^[~^ -]*$")
_BESIDE_SOURCE = re.compile(r"\s*(?:[|│](?!.*[|│])|[|│][\s|_]*[\^~]|[~-]*\^|\d* [-+](?: |$))")
"""An empty gutter, an underline, or a line of a suggested fix."""
_LABEL = re.compile(r"\s*[|│][\s|_]*[\^~-]+ +\S")
_NOISE = re.compile(
    r"\s*+(?:E|[|│]|\.\.\.|[-=_⎯─━ ]{3,}(?:\[\d+/\d+\]⎯)?|─|[#ℹ]? ?duration_ms:? [\d.]+"
    r"|type: '\w+'|stack(?: backtrace)?:(?: \|-)?"
    r"|self = <.*>|\w+ = <[\w.]+ object at \w+>|note: (?:Some details|run with).*|\S+: In function .*:|test at \S+"
    r"|(?:rootdir|plugins|cachedir|configfile|asyncio): .*|E +Use -v to .*|-- Docs: .*)?$"
)
_OF_MAVEN = re.compile(
    r"\[(?:INFO|ERROR)\](?: -{3,}.*| +T E S T S| Results:| (?:Failures|Errors):|   [\w$.>]+(?::\d+|\(| »).*"
    r"| (?:Please refer to|See) .*(?:test results|dumpstream)\.| (?:-> )?\[Help 1\].*| To see the full stack trace .*"
    r"| Re-run Maven using .*| For more information about the errors .*| Failed to .* There are test failures\.)?$"
)
"""Maven's rules, advice, and list of the failures that it has told already."""
_NO_TESTS = re.compile(
    r"(?im)\bno tests? (?:ran|to run|(?:were |files )?found)|\b(?:ran|running|collected) 0 (?:tests|items)"
    r"|(?<![\d.,])0 (?:passing|examples)|\btests(?: run)?:? 0\b|\[no test files\]|\btests are skipped"
    r"|^\W*\d+ (?:skipped|deselected)\b|\bnothing to be done\b"
)
_SOME_RAN = re.compile(
    r"(?im)\b[1-9]\d* pass(?:ed|ing)|\btests run: [1-9]|\bran [1-9]\d* test"
    r"|^ok\s+\S+\s+(?:[\d.]+s|\(cached\))(?!.*\[no )"
)
_CRASH = re.compile(r"Traceback \(most recent|Exception in thread |Segmentation fault|.*\bError \d+ \(ignored\)$")


class Line(Struct):
    text: str
    kind: Kind
    place: str = ""
    """`path:line`, unless it lies in a library."""


def read_lines(text: str, root: str = "") -> list[Line]:
    """The lines of an output, each with its kind. Places under `root` become relative."""
    lines: list[Line] = []
    file = ""
    for raw in text.split("\n"):
        row = raw.rstrip()
        if len(row) > _LONGEST:
            row = f"{row[: _LONGEST * 2 // 3]}[… {len(row) - _LONGEST:,} characters]{row[-_LONGEST // 3 :]}"
        if re.fullmatch(_FILE, row):
            file = row
        elif file and (inner := _IN_FILE.match(row)):
            if lines[-1].text == file:
                lines.pop()
            row = f"{file}:{inner[1]}: {' '.join(inner[2].split())}"
        lines.append(_by_itself(row, root))
    _mark_tables(lines)
    _by_neighbours(lines)
    _find_titles(lines)
    return lines


def _by_itself(row: str, root: str) -> Line:
    if _NOISE.match(row) or _UNDERLINE.match(row) or _OF_MAVEN.match(row):
        return Line(row, "noise")
    if gutter := _GUTTER.match(row):
        return Line(row, "pointed" if gutter[1] else "source")
    found = PLACE.search(row)
    if found and root:
        row = re.sub(rf"(?:file://)?{re.escape(root)}[/\\](?=[^\s:]+(?::\[?|\(|\", line )\d)", "", row)
        found = PLACE.search(row)
    foreign = _LIBRARY.search(row)
    place = f"{found[1] or found[3]}:{found[2] or found[4]}".removeprefix("./") if found and not foreign else ""
    kind: Kind = "text"
    if row.startswith(("E  ", "+ ", "- ")):
        pass  # A message or a diff may quote anything.
    elif _DIAGNOSTIC.match(row):
        kind = "diagnostic"
    elif (found or foreign) and _FRAME.match(row):
        kind = "library" if foreign else "frame"
    elif _TOTALS.search(row) and not row.lstrip().startswith(("+", "- ")):
        kind = "totals"
    elif MARK.search(row) or BANNER.match(row):
        kind = "title"
    elif _PASSED.search(row) and not _STEP_FAILED.match(row):
        kind = "passed"
    return Line(row, kind, place)


def _mark_tables(lines: list[Line]) -> None:
    """Rows such as `1 | apple` are source only if something points into them: a sign, or a place with their number."""
    start = 0
    for numbered, run in groupby(lines, lambda line: bool(_GUTTER.match(line.text))):
        rows = list(run)
        end = start + len(rows)
        if numbered and all(row.kind == "source" for row in rows):
            signs = any(_BESIDE_SOURCE.match(line.text) for line in lines[max(0, start - 1) : end + 1])
            places = (PLACE.search(line.text) for line in lines[max(0, start - 3) : start] + lines[end : end + 3])
            numbers = {re.split("[|│]", row.text)[0].strip() for row in rows}
            if not signs and numbers.isdisjoint(place[2] or place[4] for place in places if place):
                for row in rows:
                    row.kind = "text"
        start = end


def _by_neighbours(lines: list[Line]) -> None:
    """Find the lines that only their neighbours explain: source, a frame's function, and a message above its place."""
    for at in range(1, len(lines)):
        before, line = lines[at - 1], lines[at]
        if before.kind == "text" and before.text.startswith("# ") and re.match(r"(?:not )?ok ", line.text):
            before.kind = "noise"
            line.text += f" {before.text}"
        elif line.kind == "frame" and line.text.lstrip().startswith("-->") and before.kind == "text":
            before.kind = "diagnostic"
        elif line.kind in ("frame", "library") and before.kind in ("text", "source"):
            if _FUNCTION.fullmatch(before.text) and re.match(r"\t|\s+at \S+$", line.text):
                before.kind = "noise"
        elif _UNDERLINE.match(line.text) or _LABEL.match(line.text):
            if before.kind in ("source", "text") and not _LABEL.match(before.text):
                before.kind = "pointed"
        elif before.kind in ("frame", "library") and line.kind == "text" and line.text.startswith("    "):
            if re.search(r'File "|: in \S+$', before.text):
                line.kind = "pointed" if before.kind == "frame" else "noise"
        elif (before.kind == "source" or before.text.strip() == "|") and re.match(r"\s*\d* [-+](?: |$)", line.text):
            line.kind = "source"
    for at, line in enumerate(lines):
        if line.text.startswith(">   "):
            _mark_listing(lines, at)
        elif line.kind == "frame" and line.place:
            _mark_excerpt(lines[at + 1 : at + 9], int(line.place.rpartition(":")[2]))


def _mark_excerpt(below: list[Line], number: int) -> None:
    """Source below its place, known by line numbers that are near the place's."""
    for line in below:
        found = re.match(r"\s+(\d{1,9}):(?: |$)", line.text)
        if found and line.kind == "text" and abs(int(found[1]) - number) < 4:
            line.kind = "pointed" if int(found[1]) == number else "source"
        elif line.text:
            return


def _find_titles(lines: list[Line]) -> None:
    """Find the bare name of a test that was marked as failed before, and a numbered title of several lines."""
    failed: set[str] = set()
    for at, line in enumerate(lines):
        if line.kind == "title" and not BANNER.match(line.text):
            words = MARK.sub("", line.text).split()
            failed.update(" ".join(words[:end]) for end in range(1, min(len(words), 40) + 1))
            if re.match(r"\s*\d+\) .*[^:]$", line.text):
                _join_title(line, lines[at + 1 : at + 6])
        elif line.text.strip() in failed and not any(each.text for each in lines[at - 1 : at + 2 : 2]):
            line.kind = "title"


def _join_title(title: Line, below: list[Line]) -> None:
    for end, line in enumerate(below, 1):
        if line.kind != "text" or not line.text.startswith(" " * (5 + 2 * end)):
            return
        if line.text.endswith(":"):
            for part in below[:end]:
                title.text, part.kind = f"{title.text} › {part.text.strip()}", "noise"
            return


def _mark_listing(lines: list[Line], pointed: int) -> None:
    """A function that is listed without line numbers, with `>` at one line, the variables above and the place below."""
    end = pointed + 1
    while end < len(lines) and lines[end].text.startswith("    "):
        end += 1
    after = next((line for line in lines[end : end + 200] if line.kind in ("frame", "library")), None)
    if after is None:
        return
    own = after.kind == "frame"
    lines[pointed].kind = "pointed" if own else "source"
    for number, line in enumerate(lines[pointed + 1 : end]):
        if line.kind != "noise":
            line.kind = "pointed" if own and number < 3 else "source"
    at = pointed - 1
    while at >= 0 and (lines[at].text.startswith("    ") or not lines[at].text):
        lines[at].kind, lines[at].place = "source", ""
        at -= 1
    while at >= 0 and re.match(r"\w+ = ", lines[at].text):
        lines[at].kind = "aside" if own and lines[at].kind != "noise" else "noise"
        at -= 1


def suggests_failure(output: str) -> bool:
    """Whether a command that exited with 0 printed a failure, or ran no tests. A wrong yes costs one request."""
    return ran_no_tests(output) or any(map(_fails, read_lines(output)))


def ran_no_tests(output: str) -> bool:
    return bool(_NO_TESTS.search(output) and not _SOME_RAN.search(output))


def _fails(line: Line) -> bool:
    if line.kind == "totals":
        return bool(SOME_FAILED.search(line.text))
    if line.kind == "title":
        return not BANNER.match(line.text) or bool(ERROR_WORD.search(line.text))
    if line.kind == "diagnostic":
        return not WARNING_WORD.search(line.text)
    return line.kind == "text" and bool(_CRASH.match(line.text) or SOME_FAILED.search(line.text))
