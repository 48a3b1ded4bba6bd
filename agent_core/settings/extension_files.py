"""Reads the files that list hooks or MCP servers, or replace a part of the system prompt.

They are read with the settings, because a project's files count only once the user trusts them.
"""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from jace.agent_core.errors import SettingsError
from jace.agent_core.settings.config import HookFile, McpFile, Origin, PromptFile
from jace.agent_core.settings.expand import names_in
from jace.agent_core.settings.project_config import same_place
from jace.agent_core.settings.trust import Trust, consent_for
from jace.agent_core.settings.typed_file import JsonObject, parse_typed_json, read_typed
from jace.agent_core.text import printable, revealed
from jace.agent_core.text.language import Message, marked, tr

SHAPE = marked(
    'Write {"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "…"}]}]}}.'
)
GUARD_EVENTS = ("PreToolUse", "UserPromptSubmit")
"""The events whose hooks can keep something from happening, so that work must not go on without them."""
_HOOKS_JSON = "hooks.json"
_PROJECT_HOOK_FILES = (f".jace/{_HOOKS_JSON}", ".claude/settings.json", ".claude/settings.local.json")
_MCP_SHAPE = '{"mcpServers": {"NAME": {"command": "PROGRAM", "args": []}}}'


def read_hook_files(home: Path, origin: Origin, trust: Trust) -> tuple[HookFile, ...]:
    """The hook files in use. One with a `problem`, such as a change since it was trusted, runs nothing."""
    files = []
    for file in written_hook_files(home, origin):
        if file.path in _own_hook_files(home, origin) or trust.allows_file(
            marked("Hooks"), file.path.parents[1], file.path, file.events
        ):
            files.append(file)
        elif not trust.pending[-1].declined and trust.agreed_before(file.path):
            problem = Message(
                "The hooks in {path} have changed since you trusted them. "
                "Read them, then use /trust, or --trust for one run.",
                path=file.path,
            )
            files.append(replace(file, problem=problem))
    return tuple(files)


def written_hook_files(home: Path, origin: Origin) -> tuple[HookFile, ...]:
    """The files that list a hook or cannot be read, whether they are trusted or not."""
    own = _own_hook_files(home, origin)
    local = map(_read_hooks, _project_hook_files(origin.project_folders))
    return (
        *filter(None, map(_read_hooks, own)),
        *(file for file in local if file and not any(same_place(file.path, path) for path in own)),
    )


def _own_hook_files(home: Path, origin: Origin) -> tuple[Path, ...]:
    return _hook_files_in_homes(home, origin.user_home)


# Each step looks at these files twice, and to build their paths takes longer than to look.
@lru_cache(maxsize=64)
def _hook_files_in_homes(home: Path, user_home: Path) -> tuple[Path, ...]:
    return home / _HOOKS_JSON, user_home / ".claude" / "settings.json"


@lru_cache(maxsize=64)
def _project_hook_files(folders: tuple[Path, ...]) -> tuple[Path, ...]:
    return tuple(folder / name for folder in folders for name in _PROJECT_HOOK_FILES)


def _repeated(value: Any) -> list[str]:
    if isinstance(value, JsonObject):
        return value.repeated + _repeated(list(value.values()))
    return [key for item in value for key in _repeated(item)] if isinstance(value, list) else []


def _read_hooks(path: Path) -> HookFile | None:
    try:
        os.lstat(path)  # A link that leads nowhere stands for a file that should be there.
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:
        pass  # The read names the cause.
    try:
        text = read_typed(path)
        data = parse_typed_json(text)
    except SettingsError as error:
        return HookFile(path, problem=Message.of(error))
    except json.JSONDecodeError as error:
        return HookFile(
            path,
            problem=Message(
                "{path}, line {line}: not valid JSON ({why}).",
                path=path,
                line=error.lineno,
                why=Message.detail(error.msg),
            ),
        )
    # Jace's own file holds nothing but hooks, so it may leave out the wrapper.
    events = data.get("hooks", data if path.name == _HOOKS_JSON else {}) if isinstance(data, dict) else None
    if not isinstance(events, dict):
        return HookFile(path, problem=Message('{path} has no "hooks" object. {shape}', path=path, shape=Message(SHAPE)))
    if data.get("disableAllHooks") is True:
        return None
    if twice := [key for key in data.repeated if key == "hooks"] + _repeated(events):
        line = text.count("\n", 0, max(0, text.rfind(json.dumps(twice[0], ensure_ascii=False)))) + 1
        return HookFile(
            path,
            problem=Message(
                '{path}, line {line}: "{twice}" is there twice in one object. Join the two.',
                path=path,
                line=line,
                twice=twice[0],
            ),
        )
    if events is not data and (stray := [event for event in GUARD_EVENTS if event in data]):
        event, line = stray[0], line_of(stray[0], text)
        problem = Message('{path}, line {line}: {event} belongs inside "hooks".', path=path, line=line, event=event)
        return HookFile(path, problem=problem)
    return HookFile(path, events, text) if events else None


def line_of(value: Any, text: str, start: int = 0) -> int:
    """The first line from the character `start` on that holds this JSON value."""
    return text.count("\n", 0, max(start, text.find(json.dumps(value, ensure_ascii=False), start))) + 1


def read_mcp_files(home: Path, folders: Sequence[Path], trust: Trust) -> tuple[tuple[McpFile, ...], set[str]]:
    """The MCP files in use, weakest first, and the variables that any of the files refers to."""
    own = _read_servers(home / "mcp.json")
    local, allowed = [], []
    for folder in folders:
        for path in (folder / ".jace" / "mcp.json", folder / ".mcp.json"):
            if not same_place(path, own.path):
                local.append(file := replace(_read_servers(path), folder=folder))
                if trust.allows_file(marked("MCP servers"), folder, path, file.servers):
                    allowed.append(file)
    return (own, *allowed), names_in(json.dumps([file.servers for file in (own, *local)]))


def _read_servers(path: Path) -> McpFile:
    """Read one MCP file. A mistake in it stops only its own servers."""
    file = McpFile(path)
    try:
        data = parse_typed_json(read_typed(path, missing_ok=True))
    except SettingsError as error:
        return replace(file, problem=error.local)
    except json.JSONDecodeError as error:
        where = tr("{path}, line {line}, column {column}", path=path, line=error.lineno, column=error.colno)
        return replace(
            file,
            problem=tr(
                "{where}: not valid JSON ({why}). None of its servers was started.",
                where=where,
                why=Message.detail(error.msg),
            ),
        )
    servers = data.get("mcpServers") if isinstance(data, dict) else None
    if isinstance(servers, dict):
        return replace(file, servers=servers)
    return (
        file
        if data == {}
        else replace(file, problem=tr('{path} has no "mcpServers" object. Write {shape}.', path=path, shape=_MCP_SHAPE))
    )


def read_prompt_files(home: Path, folders: Sequence[Path], trust: Trust) -> tuple[PromptFile, ...]:
    return (
        *_read_prompts(home / "prompts"),
        *(file for folder in folders for file in _project_prompts(home, folder, trust)),
    )


def _project_prompts(home: Path, root: Path, trust: Trust) -> tuple[PromptFile, ...]:
    folder = root / ".jace" / "prompts"
    if same_place(folder, home / "prompts") or not (local := _read_prompts(folder, root)):
        return ()
    texts = {file.path.name: str(file.problem) or file.text for file in local}
    shown = revealed("\n\n".join(f"{name}:\n{text}" for name, text in texts.items()))
    title = tr("This project's changes to the system prompt") + trust.where(root)
    return local if trust.allows(replace(consent_for(folder, title, texts), text=shown)) else ()


def _read_prompts(folder: Path, within: Path | None = None) -> tuple[PromptFile, ...]:
    with suppress(OSError):
        return tuple(_read_prompt(path, within) for path in sorted(folder.iterdir()) if path.suffix.lower() == ".md")
    return ()


def _read_prompt(path: Path, within: Path | None) -> PromptFile:
    try:
        if within and path.exists() and not path.resolve().is_relative_to(within):
            return PromptFile(path, problem=Message("{path} leads out of the project, so it is not used.", path=path))
        return PromptFile(path, printable(read_typed(path)).strip())
    except SettingsError as error:
        return PromptFile(path, problem=Message.of(error))
