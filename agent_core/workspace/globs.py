"""Glob patterns and .gitignore rules, matched one path segment at a time so that no pattern can stall."""

import fnmatch
import re
from collections.abc import Callable, Sequence

from jace.agent_core.errors import ToolError
from jace.agent_core.text.regex import regex
from jace.agent_core.workspace.files import fold_name

_BRACES = regex(r"\{([^{},]*+,[^{}]*+)\}")
_ALTERNATIVES = 256
_LONGEST_NAME = 255


def _translate(segment: str) -> str:
    if segment.count("[") > _LONGEST_NAME:
        return "(?!)"  # No name is that long, and fnmatch would search ahead from each bracket.
    literal = re.sub(r"\\(.)", lambda match: f"[{match[1]}]" if match[1] in "*?[" else match[1], segment)
    return fnmatch.translate(literal.replace("[^", "[!"))


class Glob:
    """A glob pattern. With a slash, it matches a whole relative path; without, a name at any depth."""

    def __init__(self, pattern: str, literal_brackets: bool = False) -> None:
        """With `literal_brackets`, `[id]` also matches itself, as web projects name their routes."""

        def translate(segment: str) -> str:
            if not literal_brackets or "[" not in segment:
                return _translate(segment)
            literal = re.sub(r"(?<!\\)\[", r"\\[", segment)
            return f"{_translate(segment)}|{_translate(literal)}"

        segments = pattern.removeprefix("/").split("/") if "/" in pattern else ["**", pattern]
        if segments[-1] == "**":
            segments.append("*")
        self.last = translate(segments[-1])
        self._segments = [None if segment == "**" else re.compile(translate(segment)) for segment in segments]

    def matches(self, parts: Sequence[str]) -> bool:
        if (last := self._segments[-1]) and not last.match(parts[-1]):
            return False
        reached = [0]
        for segment in self._segments:
            if segment is None:
                reached = list(range(reached[0], len(parts)))
            else:
                reached = [k + 1 for k in reached if k < len(parts) and segment.match(parts[k])]
            if not reached:
                return False
        return reached[-1] == len(parts)


def matcher(pattern: str) -> Callable[[Sequence[str]], bool]:
    """The test for a pattern that a model wrote, which may have `{a,b}` and a leading `!`."""
    negated = pattern.startswith("!")
    waiting = [fold_name(pattern).removeprefix("!")]
    globs: list[Glob] = []
    while waiting:
        one = waiting.pop()
        if len(waiting) + len(globs) > _ALTERNATIVES:
            raise ToolError(
                "The pattern has over {alternatives} alternatives. Use * for some of them.", alternatives=_ALTERNATIVES
            )
        if braces := _BRACES.search(one):
            waiting += [one[: braces.start()] + option + one[braces.end() :] for option in braces[1].split(",")]
        elif one.startswith(("/", "~/")) or ".." in one.split("/"):
            raise ToolError(
                "The pattern {pattern} must be relative and have no `..`. Give the folder as path.", pattern=pattern
            )
        else:
            globs.append(Glob(re.sub(r"^\./", "/", one) + ("**" if one.endswith("/") else ""), literal_brackets=True))

    def matches(parts: Sequence[str]) -> bool:
        names = [fold_name(part) for part in parts]
        return any(glob.matches(names) for glob in globs) != negated

    return matches


class IgnoreRules:
    """One .gitignore. A walk asks about every file, so one regex first rules out the names that no line could match."""

    def __init__(self, text: str) -> None:
        self._rules: list[tuple[Glob, bool, bool]] = []
        for line in reversed(text.split("\n")):
            rule = line.rstrip(" ") + (" " if line.endswith(" ") and line.rstrip(" ").endswith("\\") else "")
            if rule and not rule.startswith("#"):
                glob = Glob(rule.removeprefix("!").removesuffix("/"))
                self._rules.append((glob, not rule.startswith("!"), rule.endswith("/")))
        self._names = re.compile("|".join(glob.last for glob, _, _ in self._rules) or "(?!)")

    def ignores(self, parts: Sequence[str], folder: bool) -> bool | None:
        """Whether the path is ignored, or `None` if no line matches it."""
        if self._names.match(parts[-1]):
            for glob, ignored, only_folders in self._rules:
                if (folder or not only_folders) and glob.matches(parts):
                    return ignored
        return None
