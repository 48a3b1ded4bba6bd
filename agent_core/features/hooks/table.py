"""Turns the files that list hooks into the hooks that can run, and says what is wrong with the rest."""

import difflib
import json
import re
import unicodedata
from pathlib import Path
from typing import Any, Self

from msgspec import Struct, field
from msgspec.structs import astuple, replace

from jace.agent_core.features.hooks.settings import HookSettings
from jace.agent_core.settings.config import Config, HookFile
from jace.agent_core.settings.extension_files import GUARD_EVENTS, SHAPE, line_of
from jace.agent_core.text.language import Message, tr
from jace.agent_core.text.regex import regex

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
"""The events that a hook can run at, under Claude Code's names and Jace's."""
_TOOL_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure")
_ONLY_IN_CLAUDE = (
    *("Setup", "UserPromptExpansion", "PermissionRequest", "PermissionDenied", "PostToolBatch", "Notification"),
    *("MessageDisplay", "SubagentStart", "TaskCreated", "TaskCompleted", "StopFailure", "TeammateIdle", "PostCompact"),
    *("InstructionsLoaded", "ConfigChange", "CwdChanged", "DirectoryAdded", "FileChanged", "WorktreeCreate"),
    *("WorktreeRemove", "Elicitation", "ElicitationResult"),
)
_OTHER_TYPES = ("http", "mcp_tool", "prompt", "agent")
_REMARKS = {"description", "comment", "_comment", "$comment", "//", "$schema"}
_GROUP_FIELDS = {"matcher", "hooks", *_REMARKS}
_FIELDS = {"type", "command", "args", "if", "timeout", "shell", "async", "asyncRewake", "statusMessage", "once"}
_PROMPT_SECONDS = 30


def _plain(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())


_SPELLINGS = {_plain(spelling): event for event, own in EVENTS.items() for spelling in (event, own)}
_ALL_SPELLINGS = _SPELLINGS | {_plain(event): event for event in _ONLY_IN_CLAUDE}
_NAMES = regex(r"[\w|, -]+")
_RULE = regex(r"\b(Bash|Read|Edit|Write|execute_command)\([^()]*\)(?![?*])")


class Entry(Struct, frozen=True):
    """One hook. Two that would do the same are equal, whatever their files and matchers."""

    event: str
    command: str
    args: tuple[str, ...] | None
    """The command's arguments. With these, `command` is a program and no shell runs."""
    condition: str
    """Its `if`: a permission rule that a call must fit."""
    shell: str
    background: bool
    wakes: bool
    folder: Path | None
    """The project folder whose settings list it, unless it runs just as one of the user's own would."""
    unknown: tuple[str, ...]
    """Fields that Jace does not know. They might narrow it, so it never allows."""
    kind: str
    matcher: str
    timeout: float
    file: Path

    def __eq__(self, other: object) -> bool:
        """Entries that run the same thing are one hook, whichever files and matchers list it."""
        return isinstance(other, Entry) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[Any, ...]:
        return astuple(replace(self, matcher="", timeout=0, file=None))

    @property
    def from_claude(self) -> bool:
        return self.file.parent.name == ".claude"

    @property
    def guards(self) -> bool:
        return self.event in GUARD_EVENTS and not self.background

    @property
    def line(self) -> str:
        """What it runs, for the user to read."""
        return " ".join((self.command, *(self.args or ())))

    def matches(self, name: str) -> bool:
        """Whether its matcher takes this name: a list of plain names, or else a regular expression."""
        if _NAMES.fullmatch(self.matcher):
            return name.lower() in re.split(r"[|, ]+", self.matcher.lower())
        return re.search(self.matcher, name) is not None


class _Mistake(Exception):
    def __init__(self, near: Any, what: Message) -> None:
        """`near` is a value by which to find its line."""
        super().__init__(str(what))
        self.what = what
        self.near = near


class Table(Struct):
    """The hooks that can run, and the mistakes in their files."""

    entries: list[Entry] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Mistakes that cost no guard. They are warnings."""
    faults: list[str | Message] = field(default_factory=list)
    """Mistakes that may cost a guard. Nothing runs while there is one."""

    @classmethod
    def of(cls, config: Config) -> Self:
        table, settings = cls(), config.table(HookSettings)
        others = None if settings.other_agents else config.origin.user_home / ".claude"
        for file in (each for each in config.hook_files if settings.enabled and each.path.parent != others):
            own = cls()
            for name, groups in file.events.items():
                own._add_event(file, name, groups, config)
            if not file.problem:
                table.entries += own.entries
                table.problems += own.problems
                table.faults += own.faults
            elif not file.events or own.faults or any(entry.guards for entry in own.entries):
                table.faults.append(file.problem)
        return table

    def _add_event(self, file: HookFile, name: str, groups: Any, config: Config) -> None:
        if not (event := _SPELLINGS.get(_plain(name))):
            self._add_unknown_event(file, name, groups)
            return
        start = max(0, file.text.find(json.dumps(name, ensure_ascii=False)))

        def say(near: Any, what: Message) -> Message:
            return Message(
                "{path}, line {line}: A {name} hook {what}",
                path=file.path,
                line=line_of(near or name, file.text, start),
                name=name,
                what=what,
            )

        for group in _listed(groups):
            group = group if isinstance(group, dict) else {"command": group}
            for written in _listed(group.get("hooks", group)):
                written = written if isinstance(written, dict) else {"command": written}
                try:
                    entry = _entry(event, group, written, file, config)
                except _Mistake as mistake:
                    if event in GUARD_EVENTS and not _in_background(written):
                        self.faults.append(say(mistake.near, mistake.what))
                    else:
                        self.problems.append(tr("{problem} It is skipped.", problem=say(mistake.near, mistake.what)))
                    continue
                self.entries.append(entry)
                if entry.unknown and event == "PreToolUse":
                    what = Message(
                        'has the field "{field}", which Jace does not know. It can block, but not allow.',
                        field=entry.unknown[0],
                    )
                    self.problems.append(say(entry.unknown[0], what).local)

    def _add_unknown_event(self, file: HookFile, name: str, groups: Any) -> None:
        if not groups or name in _REMARKS:
            return
        near = [_ALL_SPELLINGS[each] for each in difflib.get_close_matches(_plain(name), _ALL_SPELLINGS, n=1)]
        hint = (
            Message("Did you mean {near}?", near=near[0])
            if near and near[0] in EVENTS
            else Message("It has {events}.", events=", ".join(EVENTS))
        )
        text = Message(
            "{path}, line {line}: Jace has no event {name}. {hint}",
            path=file.path,
            line=line_of(name, file.text),
            name=name,
            hint=hint,
        )
        # Claude Code gains events, so in its files a new name is no sign of a mistyped guard.
        if near[0] in GUARD_EVENTS if near else file.path.parent.name != ".claude":
            self.faults.append(text)
        else:
            self.problems.append(tr("{problem} It is skipped.", problem=text))


def _entry(event: str, group: dict[str, Any], hook: dict[str, Any], file: HookFile, config: Config) -> Entry:
    kind, background = str(hook.get("type", "command")).strip().lower(), _in_background(hook)
    command, args, condition = hook.get("command"), hook.get("args"), hook.get("if", "")
    if kind in _OTHER_TYPES and event in GUARD_EVENTS and not background:
        # It is a sound guard that cannot run here, so it stays in the table, and what it matches is asked about.
        command = f"type {kind}"
    elif kind != "command":
        raise _Mistake(hook["type"], Message("has the type {kind}, and Jace runs only commands.", kind=kind))
    if not isinstance(command, str) or not command.strip() or "\0" in command:
        raise _Mistake(None, Message("has no command. {shape}", shape=Message(SHAPE)))
    if args is not None and not (isinstance(args, list) and all(isinstance(word, str) for word in args)):
        raise _Mistake("args", Message('has "args" that are not a list of strings.'))
    if not isinstance(condition, str):
        raise _Mistake("if", Message('has an "if" that is not one rule, such as "Bash(git *)".'))
    if condition and event not in _TOOL_EVENTS:
        raise _Mistake(condition, Message('has an "if", which only a tool call can fit. Remove it.'))
    if (shell := hook.get("shell", "bash")) not in ("bash", "powershell"):
        raise _Mistake(shell, Message('has a "shell" that is neither "bash" nor "powershell".'))
    known = _FIELDS | _REMARKS | ({"matcher"} if hook is group else set())
    unknown = [key for key in hook if key not in known and kind == "command"]
    unknown += [key for key in group if key not in _GROUP_FIELDS and hook is not group]
    own = file.path.parent in (config.home, config.origin.user_home / ".claude")
    folder = file.path.parents[1]
    return Entry(
        event=event,
        command=command,
        args=None if args is None else tuple(args),
        condition=re.sub(r"\s", " ", condition).strip(),
        shell=shell,
        background=background,
        wakes=hook.get("asyncRewake") is True,
        folder=None if own or folder == config.root == config.project else folder,
        unknown=tuple(unknown),
        kind=kind,
        matcher=_matcher(group.get("matcher")),
        timeout=_seconds(hook.get("timeout") or _default_seconds(event, config)),
        file=file.path,
    )


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _in_background(hook: dict[str, Any]) -> bool:
    return hook.get("async") is True or hook.get("asyncRewake") is True


def _matcher(written: Any) -> str:
    """Normalise a matcher. One that takes every name becomes empty."""
    matcher = unicodedata.normalize("NFKC", written).strip() if isinstance(written, str) else written
    if matcher in (None, "*"):
        return ""
    try:
        re.compile(matcher)
    except (re.error, TypeError, OverflowError) as error:
        raise _Mistake(
            written, Message("has a matcher that is neither names nor a regular expression ({error}).", error=error)
        ) from None
    if rule := _RULE.search(matcher):
        raise _Mistake(
            written,
            Message('has a rule for a matcher, which no tool would match. Put {rule} in its "if".', rule=rule[0]),
        )
    return str(matcher)


def _default_seconds(event: str, config: Config) -> float:
    seconds = config.table(HookSettings).timeout
    return _PROMPT_SECONDS if event == "UserPromptSubmit" and "hooks.timeout" not in config.sources else seconds


def _seconds(written: Any) -> float:
    try:
        if 0 < (seconds := float(str(written))) < 1e9:
            return seconds
    except ValueError:
        pass
    raise _Mistake("timeout", Message("has a timeout that is not a number of seconds above 0."))
