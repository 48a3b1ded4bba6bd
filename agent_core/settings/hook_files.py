"""Reads the files that list hooks: the user's own, and the project's as far as the user has agreed to them."""

import json
from pathlib import Path

from jace.agent_core.data import parse_json
from jace.agent_core.errors import SettingsError
from jace.agent_core.settings.config import HookFile
from jace.agent_core.settings.project import same_place
from jace.agent_core.settings.trust import Trust
from jace.agent_core.settings.typed_file import read_typed

SHAPE = 'Write {"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "…"}]}]}}.'
_OWN = "hooks.json"
_IN_PROJECT = (f".jace/{_OWN}", ".claude/settings.json", ".claude/settings.local.json")


def read_hook_files(home: Path, user_home: Path, root: Path, trust: Trust) -> tuple[HookFile, ...]:
    own = [_read(home / _OWN), _read(user_home / ".claude" / "settings.json")]
    local = [_read(root / name) for name in _IN_PROJECT if not any(same_place(root / name, it.path) for it in own)]
    allowed = [file for file in local if trust.allows_file("Hooks", root, file.path, file.events)]
    return tuple(file for file in (*own, *allowed) if file.events or file.problem)


def _read(path: Path) -> HookFile:
    """A file with a mistake stops only its own hooks."""
    try:
        text = read_typed(path, missing_ok=True)
        data = parse_json(text) if text.strip() else {}
    except SettingsError as error:
        return HookFile(path, problem=str(error))
    except json.JSONDecodeError as error:
        return HookFile(path, problem=f"{path}, line {error.lineno}: not valid JSON ({error.msg}). Its hooks are off.")
    # Jace's own file holds nothing but hooks, so it may leave out the wrapper.
    events = data.get("hooks", data if path.name == _OWN else {}) if isinstance(data, dict) else None
    if not isinstance(events, dict):
        return HookFile(path, problem=f'{path} has no "hooks" object. {SHAPE}')
    return HookFile(path, {} if data.get("disableAllHooks") is True else events, text)
