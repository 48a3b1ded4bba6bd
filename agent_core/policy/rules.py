"""The syntax of allow and deny rules, and what each matches."""

import os
import re
import shlex
from contextlib import suppress
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from jace.agent_core.errors import SettingsError
from jace.agent_core.llm.tool_aliases import RULE_TOOLS
from jace.agent_core.policy.path_guard import PathGuard, Place
from jace.agent_core.policy.shell.line import spell
from jace.agent_core.text.language import Message, marked
from jace.agent_core.text.regex import regex
from jace.agent_core.workspace.files import fold_name, native_path

Kind = Literal["allow", "deny", "ask"]
RuleScope = Literal["settings", "session", "project", "user"]

KINDS: tuple[Kind, ...] = ("allow", "deny")
"""The kinds that Jace's own files hold. Ask rules come from Claude Code's."""
SHELL = "execute_command"
COMMIT = "git_commit"
READ = "read_file"
WRITES = ("edit_file", "write_file")
RENAME = "rename_symbol"
"""Its call is an edit, so the rules for edit_file hold for it too."""
EDITS = (*WRITES, RENAME)
PATH_TOOLS = (READ, *EDITS, "grep_code", "glob_files", "list_dir")
FROM_SESSION, FROM_SETTINGS = marked("this session"), marked("the settings")

_SYNTAX = regex(r"([\w*.-]+)\s*(?:\((.*)\))?", re.DOTALL)
_STAR = regex(r"(?<!\\)\*")
_IN_NO_NAME = regex(r"[\0\ud800-\udc7f\udd00-\udfff]")
_NAME_END, _PATH_END = "\0", "\ud800"  # No name holds these.
_MARKS = {"?": "[^/]", _NAME_END: r"(?=/|\Z)", _PATH_END: r"\Z"}
_CLASS = r"\[[!^]?[\w.-]+\]"


class Rule(Struct, frozen=True):
    tool: str
    pattern: str | None
    kind: Kind
    scope: RuleScope
    """Where the rule is kept. `settings` is a flag, a variable or a settings file."""
    source: str
    folders: tuple[Path, ...] = ()
    """Where a relative path in its pattern starts. Default: the working folder."""
    written: str = ""
    """How its file spells it, where that differs."""
    also: tuple[str, ...] = ()
    """Further tools that it covers."""
    exceptions: tuple["Rule", ...] = ()
    unclear: bool = False
    """Whether its pattern could not be parsed, in which case it covers every call of its tool."""

    @property
    def text(self) -> str:
        return self.written or (self.tool if self.pattern is None else f"{self.tool}({self.pattern})")

    def names(self, *tools: str) -> bool:
        # A server's name alone stands for its tools, but never so as to allow more.
        server = self.kind != "allow" and self.tool.startswith("mcp__") and self.tool.count("__") == 1
        patterns = (self.tool, *self.also, *([f"{self.tool}__*"] if server else []))
        tools = (*tools, WRITES[0]) if RENAME in tools else tools
        return any(fnmatchcase(tool, pattern) for tool in tools for pattern in patterns)

    def matches_text(self, text: str) -> bool:
        if self.pattern is None:
            return True
        return any(fnmatchcase(text, spelling) for spelling in _spellings(self.pattern))

    def is_exactly(self, line: str) -> bool:
        return self.pattern == literal(line.strip())

    def covers(self, place: Place, guard: PathGuard) -> bool:
        """Whether the file falls under it, in the project or in a worktree."""
        folders = self.folders or (guard.main,)
        if self.kind != "allow" and re.match(r"\*\*/|[^/]*/?$", self.pattern or ""):
            folders = (*folders, *guard.added())
        if not any(self.matches_path(each, folder) for each in guard.with_main_copy(place) for folder in folders):
            return False
        if not any(exception.covers(Place(place.real, place.real), guard) for exception in self.exceptions):
            return True
        # No exception reopens a file in a folder that is covered whole.
        return replace(self, exceptions=()).covers(Place(place.named.parent, place.real.parent), guard)

    def matches_path(self, place: Place, root: Path) -> bool:
        if self.pattern is None:
            return True
        paths = _path_regex(self.pattern, root, "allow" if self.kind == "allow" else "deny")
        # A link must neither borrow an allow rule nor escape a deny rule.
        if self.kind == "allow":
            return bool(paths.fullmatch(place.real.as_posix()))
        return any(paths.fullmatch(fold_name(path.as_posix())) for path in (place.real, place.named))


def source_named(source: str) -> Message:
    """A rule's source, which is a file, a flag or a variable unless it is one of two phrases."""
    return Message(source) if source in (FROM_SESSION, FROM_SETTINGS) else Message.verbatim(source)


def literal(text: str) -> str:
    """A pattern that matches only this text."""
    return text.replace("*", r"\*")


def parse_rule(text: str, kind: Kind, scope: RuleScope, source: str) -> Rule:
    def bad(fix: Message) -> SettingsError:
        return SettingsError(
            "The {kind} rule {text!r} from {source} is not valid. {fix}",
            kind=kind,
            text=text,
            source=source_named(source),
            fix=fix,
        )

    match = _SYNTAX.fullmatch(text.strip())
    if not match:
        raise bad(
            Message(
                "Write a tool's name, or a name and a pattern, such as execute_command(git *) or edit_file(src/**)."
            )
        )
    tool, pattern = match[1], match[2] and match[2].strip()
    if pattern == "":
        raise bad(Message("Put a pattern in the brackets, or write {tool} alone for every call.", tool=tool))
    # Features bring tools of their own, so only a near miss is known to be a mistake.
    known = (SHELL, READ, *WRITES, COMMIT, "web_fetch")
    if tool not in known and "*" not in tool:
        near = RULE_TOOLS.get(tool.lower()) or get_close_matches(tool.lower(), known, 1, 0.82)
        if near and (near[0] in known or not tool.islower()):
            raise bad(Message("There is no tool {tool}. Did you mean {near}?", tool=tool, near=near[0]))
    if pattern and _IN_NO_NAME.search(pattern):
        raise bad(Message("Take out the NUL or the broken character."))
    if tool == SHELL and pattern and _STAR.search(pattern):
        if re.fullmatch(r"[\w ./-]+:\*", pattern) and " run " not in pattern:
            raise bad(
                Message("Write {shell}({pattern} *), with a space before the star.", shell=SHELL, pattern=pattern[:-2])
            )
        if re.search(r"&&|\||;", re.sub(r"""'[^']*'|"[^"]*"|\\.""", "", pattern)):
            raise bad(Message("Each command of a line is judged by itself, so write one rule for each."))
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
    pattern = os.path.expanduser(native_path(pattern.replace("\\", "/")))  # noqa: PTH111
    if kind == "deny" and "/" not in pattern.rstrip("/"):
        pattern = f"**/{pattern}"
    paths = {os.path.normpath(root / pattern)}
    if kind == "deny" or Path(pattern).is_absolute():
        paths.add(os.path.realpath(root / pattern))
    if kind == "deny":
        paths = set(map(fold_name, paths))
    below = "/**" if kind == "deny" or "*" not in pattern else ""
    source = "|".join(_translate(Path(path).as_posix() + below, classes=kind == "deny") for path in paths)
    # A deny rule ignores case, as the file systems of macOS and Windows do.
    return re.compile(source, re.DOTALL | (re.IGNORECASE if kind == "deny" else 0))


def _translate(pattern: str, *, classes: bool) -> str:
    """A glob as a regular expression. Its stars never backtrack, so that many of them cannot stall a match."""

    def starred(first: str, *rest: str, star: str) -> str:
        return first + "".join(f"(?>{star}*?{piece})" for piece in rest)

    def piece(text: str) -> str:
        if len(text) == 1:
            return _MARKS.get(text) or re.escape(text)
        # `[ch]` is a choice in a .gitignore, and `[id]` the name of a folder in many web projects.
        choice = re.sub(r"^\[!", "[^", text)
        with suppress(re.error):
            return re.compile(f"(?:{re.escape(text)}|(?!/){choice})").pattern
        return re.escape(text)

    def fixed(text: str) -> str:
        return "".join(map(piece, re.findall(f"{_CLASS}|.", text, re.DOTALL) if classes else text))

    # `a/**` also matches `a`, so its slash only has to be where a name ends.
    marked = re.sub(r"/\*\*(?=/|\Z)", f"{_NAME_END}**", pattern) + _PATH_END
    runs = (starred(*map(fixed, run.split("*")), star="[^/]") for run in marked.split("**"))
    return starred(*runs, star=".")
