"""Tells whether the output of a command that exited with 0 says otherwise."""

import re

from jace.agent_core.workspace.digest import SOME_FAILED
from jace.agent_core.workspace.output_lines import BANNER, ERROR_WORD, WARNING_WORD, Line, read_lines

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


def casts_doubt(output: str) -> bool:
    """It errs towards doubt, which costs one request. A package without tests, beside others that ran, is none."""
    return bool(_NO_TESTS.search(output) and not _SOME_RAN.search(output)) or any(map(_fails, read_lines(output)))


def _fails(line: Line) -> bool:
    if line.kind == "totals":
        return bool(SOME_FAILED.search(line.text))
    if line.kind == "title":
        return not BANNER.match(line.text) or bool(ERROR_WORD.search(line.text))
    if line.kind == "diagnostic":
        return not WARNING_WORD.search(line.text)
    return line.kind == "text" and bool(_CRASH.match(line.text) or SOME_FAILED.search(line.text))
