"""Reads the files that list hooks: the user's own, and the project's as far as the user has agreed to them."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from jace.agent_core.errors import SettingsError
from jace.agent_core.settings.config import HookFile, Origin
from jace.agent_core.settings.project import same_place
from jace.agent_core.settings.trust import Trust
from jace.agent_core.settings.typed_file import read_typed
from jace.agent_core.settings.typed_json import JsonObject, parse_typed_json

SHAPE = 'Write {"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "…"}]}]}}.'
GUARD_EVENTS = ("PreToolUse", "UserPromptSubmit")
"""Their hooks can keep something from happening, so work must not go on without them."""
_OWN = "hooks.json"
_IN_PROJECT = (f".jace/{_OWN}", ".claude/settings.json", ".claude/settings.local.json")


def read_hook_files(home: Path, origin: Origin, trust: Trust) -> tuple[HookFile, ...]:
    """A file with a `problem` runs nothing. One that has changed since the user trusted it has that for a problem."""
    files = []
    for file in written_hook_files(home, origin):
        if file.path in _own(home, origin) or trust.allows_file("Hooks", file.path.parents[1], file.path, file.events):
            files.append(file)
        elif not trust.pending[-1].declined and trust.agreed_before(file.path):
            problem = f"The hooks in {file.path} have changed since you trusted them."
            files.append(replace(file, problem=f"{problem} Read them, then use /trust, or --trust for one run."))
    return tuple(files)


def written_hook_files(home: Path, origin: Origin) -> tuple[HookFile, ...]:
    """Those that list a hook or cannot be read, whether they are trusted or not."""
    own = _own(home, origin)
    local = [_read(folder / name) for folder in origin.project_folders for name in _IN_PROJECT]
    return (
        *filter(None, map(_read, own)),
        *(file for file in local if file and not any(same_place(file.path, path) for path in own)),
    )


def _own(home: Path, origin: Origin) -> tuple[Path, ...]:
    return home / _OWN, origin.user_home / ".claude" / "settings.json"


def _repeated(value: Any) -> list[str]:
    if isinstance(value, JsonObject):
        return value.repeated + _repeated(list(value.values()))
    return [key for item in value for key in _repeated(item)] if isinstance(value, list) else []


def _read(path: Path) -> HookFile | None:
    try:
        path.lstat()  # A link that leads nowhere stands for a file that should be there.
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:
        pass  # The read names the cause.
    try:
        text = read_typed(path)
        data = parse_typed_json(text)
    except SettingsError as error:
        return HookFile(path, problem=str(error))
    except json.JSONDecodeError as error:
        return HookFile(path, problem=f"{path}, line {error.lineno}: not valid JSON ({error.msg}).")
    # Jace's own file holds nothing but hooks, so it may leave out the wrapper.
    events = data.get("hooks", data if path.name == _OWN else {}) if isinstance(data, dict) else None
    if not isinstance(events, dict):
        return HookFile(path, problem=f'{path} has no "hooks" object. {SHAPE}')
    if data.get("disableAllHooks") is True:
        return None
    if twice := [key for key in data.repeated if key == "hooks"] + _repeated(events):
        line = text.count("\n", 0, max(0, text.rfind(json.dumps(twice[0], ensure_ascii=False)))) + 1
        return HookFile(path, problem=f'{path}, line {line}: "{twice[0]}" is there twice in one object. Join the two.')
    if events is not data and (stray := [event for event in GUARD_EVENTS if event in data]):
        return HookFile(path, problem=f'{path}, line {line_of(stray[0], text)}: {stray[0]} belongs inside "hooks".')
    return HookFile(path, events, text) if events else None


def line_of(value: Any, text: str, start: int = 0) -> int:
    """The first line from the character `start` on that holds this JSON value."""
    return text.count("\n", 0, max(start, text.find(json.dumps(value, ensure_ascii=False), start))) + 1
