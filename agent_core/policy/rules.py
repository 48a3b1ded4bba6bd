"""The syntax of allow and deny rules, and what each matches."""

import os
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Literal

from jace.agent_core.errors import SettingsError
from jace.agent_core.policy.fence import Place
from jace.agent_core.policy.shell.line import spell

Kind = Literal["allow", "deny"]
RuleScope = Literal["settings", "session", "project", "user"]

KINDS: tuple[Kind, ...] = ("allow", "deny")
SHELL = "execute_command"
COMMIT = "git_commit"
READ = "read_file"
WRITES = ("edit_file", "write_file")

_SYNTAX = re.compile(r"([\w*.-]+)\s*(?:\((.*)\))?", re.DOTALL)
_STAR = re.compile(r"(?<!\\)\*")
_IN_NO_NAME = re.compile(r"[\0\ud800-\udc7f\udd00-\udfff]")
_NAME_END, _PATH_END = "\0", "\ud800"  # No name holds these.
_MARKS = {"?": "[^/]", _NAME_END: r"(?=/|\Z)", _PATH_END: r"\Z"}
_OTHER_NAMES = {"bash": SHELL, "shell": SHELL, "read": READ, "edit": WRITES[0], "write": WRITES[1]}


@dataclass(frozen=True)
class Rule:
    tool: str
    pattern: str | None
    kind: Kind
    scope: RuleScope
    """`settings` is a flag, a variable or a settings file."""
    source: str

    @property
    def text(self) -> str:
        return self.tool if self.pattern is None else f"{self.tool}({self.pattern})"

    def names(self, *tools: str) -> bool:
        return any(fnmatchcase(tool, self.tool) for tool in tools)

    def matches_text(self, text: str) -> bool:
        if self.pattern is None:
            return True
        return any(fnmatchcase(text, spelling) for spelling in _spellings(self.pattern))

    def is_exactly(self, line: str) -> bool:
        return self.pattern == literal(line.strip())

    def matches_path(self, place: Place, root: Path) -> bool:
        if self.pattern is None:
            return True
        regex = _path_regex(self.pattern, root, self.kind)
        # A link must neither borrow an allow rule nor escape a deny rule.
        paths = (place.real, place.named) if self.kind == "deny" else (place.real,)
        return any(regex.fullmatch(path.as_posix()) for path in paths)


def literal(text: str) -> str:
    """A pattern that matches only this text."""
    return text.replace("*", r"\*")


def parse_rule(text: str, kind: Kind, scope: RuleScope, source: str) -> Rule:
    def bad(fix: str) -> SettingsError:
        return SettingsError(f"The {kind} rule {text!r} from {source} is not valid. {fix}")

    match = _SYNTAX.fullmatch(text.strip())
    if not match:
        raise bad("Write a tool's name, or a name and a pattern, such as execute_command(git *) or edit_file(src/**).")
    tool, pattern = match[1], match[2] and match[2].strip()
    if pattern == "":
        raise bad(f"Put a pattern in the brackets, or write {tool} alone for every call.")
    # Features bring tools of their own, so only a near miss is known to be a mistake.
    known = (SHELL, READ, *WRITES, COMMIT, "web_fetch")
    if tool not in known and "*" not in tool:
        near = _OTHER_NAMES.get(tool.lower()) or "".join(get_close_matches(tool.lower(), known, 1, 0.82))
        if near:
            raise bad(f"There is no tool {tool}. Did you mean {near}?")
    if pattern and _IN_NO_NAME.search(pattern):
        raise bad("Take out the NUL or the broken character.")
    if tool == SHELL and pattern and _STAR.search(pattern):
        if re.fullmatch(r"[\w ./-]+:\*", pattern) and " run " not in pattern:
            raise bad(f"Write {SHELL}({pattern[:-2]} *), with a space before the star.")
        if re.search(r"&&|\||;", re.sub(r"""'[^']*'|"[^"]*"|\\.""", "", pattern)):
            raise bad("Each command of a line is judged by itself, so write one rule for each.")
    return Rule(tool, pattern, kind, scope, source)


@lru_cache(maxsize=1024)
def _spellings(pattern: str) -> list[str]:
    """Each way to read a pattern, for fnmatch, with only its stars as wildcards."""
    patterns = {pattern}
    if r"\*" not in pattern:
        with suppress(ValueError):
            patterns.add(spell(shlex.split(pattern)))
    patterns |= {text[:-2] for text in patterns if text.endswith(" *")}
    readings = ([piece.replace(r"\*", "*") for piece in _STAR.split(text)] for text in patterns)
    return ["*".join(re.sub(r"([*?[])", r"[\1]", piece) for piece in pieces) for pieces in readings]


@lru_cache(maxsize=1024)
def _path_regex(pattern: str, root: Path, kind: Kind) -> re.Pattern[str]:
    pattern = os.path.expanduser(pattern.replace("\\", "/"))  # noqa: PTH111
    if kind == "deny" and "/" not in pattern.rstrip("/"):
        pattern = f"**/{pattern}"
    paths = {os.path.normpath(root / pattern)}
    if kind == "deny" or Path(pattern).is_absolute():
        paths.add(os.path.realpath(root / pattern))
    below = "/**" if kind == "deny" or "*" not in pattern else ""
    regex = "|".join(_translate(Path(path).as_posix() + below) for path in paths)
    # A deny rule ignores case, as the file systems of macOS and Windows do.
    return re.compile(regex, re.DOTALL | (re.IGNORECASE if kind == "deny" else 0))


def _translate(pattern: str) -> str:
    """Each star takes as little as it can and never gives it back, so that many stars cannot stall a match."""

    def starred(first: str, *rest: str, star: str) -> str:
        return first + "".join(f"(?>{star}*?{piece})" for piece in rest)

    def fixed(text: str) -> str:
        return "".join(_MARKS.get(letter) or re.escape(letter) for letter in text)

    # `a/**` also matches `a`, so its slash only has to be where a name ends.
    marked = re.sub(r"/\*\*(?=/|\Z)", f"{_NAME_END}**", pattern) + _PATH_END
    runs = (starred(*map(fixed, run.split("*")), star="[^/]") for run in marked.split("**"))
    return starred(*runs, star=".")
