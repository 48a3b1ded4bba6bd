"""The syntax errors that a change brought into a file."""

import asyncio
import json
import re
import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from jace.agent_core.errors import JaceError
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
_JSON_WITH_COMMENTS = regex(
    r".*/([tj]sconfig[^/]*|\.?devcontainer|\.(eslintrc|babelrc|oxlintrc)|deno|turbo|tslint|typedoc|api-extractor|rush"
    r"|pyrightconfig|appsettings[^/]*|launchSettings|language-configuration|\.(vscode|zed|devcontainer)/.+)\.json"
)


class Unchecked(JaceError):
    """Raised when the parser gave no verdict."""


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
    """A file's language, or `None` if no parser here would judge it rightly."""
    language = _LANGUAGES.get(path.suffix.lower())
    if language == "json" and _JSON_WITH_COMMENTS.fullmatch(path.as_posix()):
        return None
    # Helm charts and the like become YAML only once they are rendered.
    if language == "yaml" and re.search(r"(?m)^\s*\{[{%]|\{\{-? *\.", text):
        return None
    return language if text.strip() else None


async def new_faults(
    workspace: Workspace, language: str, before: str, after: str, environ: Mapping[str, str], seconds: float
) -> list[Fault]:
    """The errors that `after` has and `before` has not. Raises `Unchecked` if the parser crashes or takes too long."""
    request = await asyncio.to_thread(lambda: json.dumps([language, [legible(after), legible(before)]]).encode())
    # -E and -P keep the project's own `yaml.py` or `json.py` from being imported.
    program = [sys.executable, "-E", "-P", str(Path(__file__).with_name("parse.py"))]
    finished = await workspace.run(program, environ, stdin=request, seconds=seconds)
    if finished.code != 0:
        raise Unchecked(f"it took over {seconds:g} s" if finished.code is None else "the parser failed on this file")
    found, earlier = json.loads(finished.output)
    return await asyncio.to_thread(lambda: _added(_faults(earlier, before), _faults(found, after)))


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
