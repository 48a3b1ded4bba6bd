"""The syntax errors that a change brought into a file."""

import asyncio
import json
import re
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from jace.agent_core.text.decoding import legible
from jace.agent_core.text.regex import regex
from jace.agent_core.workspace.workspace import Workspace

_SUFFIXES = {
    "python": ".py .pyi .pyw",
    "java": ".java",
    "javascript": ".js .jsx .mjs .cjs",
    "typescript": ".ts .mts .cts",
    "tsx": ".tsx",
    "go": ".go",
    "rust": ".rs",
    "c": ".c",
    "header": ".h",
    "cpp": ".cpp .cc .cxx .c++ .hpp .hh .hxx .h++",
    "json": ".json",
    "toml": ".toml",
    "yaml": ".yaml .yml",
}
_LANGUAGES = {suffix: language for language, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_MOST_LINES = 200_000
"""Python's own parser takes about 1 KB for each line."""
_JSON_WITH_COMMENTS = regex(
    r".*/([tj]sconfig[^/]*|\.?devcontainer|\.(eslintrc|babelrc|oxlintrc)|deno|turbo|tslint|typedoc|api-extractor|rush"
    r"|pyrightconfig|appsettings[^/]*|launchSettings|language-configuration|\.(vscode|zed|devcontainer)/.+)\.json"
)


class Change(Struct, frozen=True):
    language: str
    before: str
    after: str


class Fault(Struct, frozen=True):
    line: int
    message: str
    source: str
    """The text of that line."""

    @property
    def identity(self) -> tuple[str, str]:
        """What stays the same when lines are added above it."""
        return re.sub(r"\d+", "", self.message), self.source.strip()


def language_of(path: Path, text: str) -> str | None:
    """A file's language, or `None` if no parser here would judge it rightly and at a fair cost."""
    language = _LANGUAGES.get(path.suffix.lower())
    if language == "json" and _JSON_WITH_COMMENTS.fullmatch(path.as_posix()):
        return None
    # Helm charts and the like become YAML only once they are rendered.
    if language == "yaml" and re.search(r"(?m)^\s*\{[{%]|\{\{-? *\.", text):
        return None
    if language != "json" and text.count("\n") > _MOST_LINES:
        return None
    return language if text.strip() else None


async def new_faults(
    workspace: Workspace, changes: Sequence[Change], environ: Mapping[str, str], seconds: float
) -> list[list[Fault] | str]:
    """For each change, the errors that it brought, or else why the parser gave no verdict.

    One process parses them all. Where that crashes or takes over `seconds`, the next goes on from there.
    """
    # -E and -P keep the project's own `yaml.py` or `json.py` from being imported.
    program = [sys.executable, "-E", "-P", str(Path(__file__).with_name("parse.py"))]
    verdicts: list[list[Fault] | str] = []
    while rest := changes[len(verdicts) :]:
        finished = await workspace.run(program, environ, stdin=await asyncio.to_thread(_request, rest), seconds=seconds)
        if answers := finished.output.split(b"\n")[:-1]:
            verdicts += await asyncio.to_thread(list, map(_verdict, rest, answers))
        else:
            verdicts.append(
                f"it took over {seconds:g} s" if finished.code is None else "the parser failed on this file"
            )
    return verdicts


def _request(changes: Sequence[Change]) -> bytes:
    return json.dumps([[each.language, legible(each.after), legible(each.before)] for each in changes]).encode()


def _verdict(change: Change, answer: bytes) -> list[Fault] | str:
    found, earlier, hidden = json.loads(answer)
    if added := _added(_faults(earlier, change.before), _faults(found, change.after)):
        return added
    if hidden is None:
        return f"an older syntax error at line {found[0][0]} stops the parser before your change"
    return _faults(hidden, change.after)


def _faults(errors: list[tuple[int, str]], text: str) -> list[Fault]:
    lines = text.rstrip().split("\n") if errors else []
    return [Fault(at := min(line, len(lines)), message, lines[at - 1]) for line, message in errors]


def _added(before: list[Fault], after: list[Fault]) -> list[Fault]:
    old = Counter(fault.identity for fault in before)
    added = []
    for fault in after:
        old[fault.identity] -= 1
        if old[fault.identity] < 0:
            added.append(fault)
    return added
