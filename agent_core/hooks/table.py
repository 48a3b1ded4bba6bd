"""Turns the files that list hooks into the hooks that can run, and says what is wrong with the rest."""

import difflib
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from jace.agent_core.settings.config import Config, HookFile
from jace.agent_core.settings.hook_files import SHAPE

EVENTS = {
    "PreToolUse": "before_tool",
    "PostToolUse": "after_tool",
    "PostToolUseFailure": "after_tool_failure",
    "UserPromptSubmit": "on_prompt",
    "PreCompact": "before_compaction",
    "SessionStart": "start",
    "Stop": "stop",
    "SubagentStop": "sub_agent_stop",
    "SessionEnd": "end",
}
"""Claude Code's names, and Jace's."""


def _plain(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())


_SPELLINGS = {_plain(spelling): event for event, own in EVENTS.items() for spelling in (event, own)}
_NAMES = re.compile(r"[\w|, -]+")


@dataclass(frozen=True)
class Entry:
    """One hook."""

    event: str
    matcher: str
    command: str
    timeout: float
    background: bool
    file: Path

    @property
    def from_claude(self) -> bool:
        return self.file.parent.name == ".claude"

    def matches(self, name: str) -> bool:
        """A list of plain names must have this very one; anything else is a regular expression."""
        if _NAMES.fullmatch(self.matcher):
            return name in re.split(r"[|, ]+", self.matcher)
        return re.search(self.matcher, name) is not None


@dataclass
class Table:
    entries: list[Entry] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, config: Config) -> Self:
        table, settings = cls(), config.settings.hooks
        others = None if settings.other_agents else config.origin.user_home / ".claude"
        for file in (each for each in config.hook_files if settings.enabled and each.path.parent != others):
            table.problems += filter(None, [file.problem])
            for name, groups in file.events.items():
                table._add_event(file, name, groups, settings.timeout)
        return table

    def _add_event(self, file: HookFile, name: str, groups: Any, timeout: float) -> None:
        if not (event := _SPELLINGS.get(_plain(name))):
            near = difflib.get_close_matches(name, EVENTS, n=1)
            hint = f"Did you mean {near[0]}?" if near else f"It has {', '.join(EVENTS)}."
            self._skip(file, name, f"Jace has no event {name}. {hint}")
            return
        for group in _listed(groups):
            group = group if isinstance(group, dict) else {"command": group}
            for written in _listed(group.get("hooks", group)):
                written = written if isinstance(written, dict) else {"command": written}
                matcher = _matcher(group.get("matcher"))
                seconds = _seconds(written.get("timeout") or timeout)
                if mistake := _mistake(matcher, written, seconds):
                    self._skip(file, mistake[0] or name, f"A {name} hook {mistake[1]}")
                else:
                    later = written.get("async") is True
                    self.entries.append(Entry(event, matcher, written["command"], seconds, later, file.path))

    def _skip(self, file: HookFile, near: Any, why: str) -> None:
        position = max(0, file.text.find(json.dumps(near, ensure_ascii=False)))
        self.problems.append(f"{file.path}, line {file.text.count(chr(10), 0, position) + 1}: {why} It is skipped.")


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _matcher(written: Any) -> Any:
    """Empty for one that takes every name."""
    matcher = written.strip() if isinstance(written, str) else written
    return "" if matcher in (None, "*") else matcher


def _seconds(written: Any) -> float:
    """0 for what is no number."""
    try:
        return float(str(written))
    except ValueError:
        return 0


def _mistake(matcher: Any, hook: dict[str, Any], seconds: float) -> tuple[Any, str] | None:
    """A value by which to find its line, and what is wrong."""
    if str(kind := hook.get("type", "command")).strip().lower() != "command":
        return kind, f"has the type {kind}, and Jace runs only commands."
    if not isinstance(command := hook.get("command"), str) or not command.strip() or "\0" in command:
        return None, f"has no command. {SHAPE}"
    if not 0 < seconds < 1e9:
        return command, "has a timeout that is not a number of seconds above 0."
    try:
        re.compile(matcher)
    except (re.error, TypeError, OverflowError) as error:
        return matcher, f"has a matcher that is neither names nor a regular expression ({error})."
    return None
