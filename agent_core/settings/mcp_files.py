"""Reads the files that list MCP servers: the user's own, and the project's as far as the user has agreed to them."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from jace.agent_core.errors import SettingsError
from jace.agent_core.settings.config import McpFile
from jace.agent_core.settings.expand import names_in
from jace.agent_core.settings.project import same_place
from jace.agent_core.settings.trust import Trust
from jace.agent_core.settings.typed_file import read_typed
from jace.agent_core.settings.typed_json import parse_typed_json

_SHAPE = 'Write {"mcpServers": {"NAME": {"command": "PROGRAM", "args": []}}}.'


def read_mcp_files(home: Path, folders: Sequence[Path], trust: Trust) -> tuple[tuple[McpFile, ...], set[str]]:
    """Those in use, weakest first, and the variables that any of the files refers to."""
    own = _read(home / "mcp.json")
    local, allowed = [], []
    for folder in folders:
        for path in (folder / ".jace" / "mcp.json", folder / ".mcp.json"):
            if not same_place(path, own.path):
                local.append(file := replace(_read(path), folder=folder))
                if trust.allows_file("MCP servers", folder, path, file.servers):
                    allowed.append(file)
    return (own, *allowed), _variables([own, *local])


def _variables(files: Sequence[McpFile]) -> set[str]:
    return names_in(json.dumps([file.servers for file in files]))


def _read(path: Path) -> McpFile:
    """A file with a mistake stops only its own servers."""
    file = McpFile(path)
    try:
        data = parse_typed_json(read_typed(path, missing_ok=True))
    except SettingsError as error:
        return replace(file, problem=str(error))
    except json.JSONDecodeError as error:
        where = f"{path}, line {error.lineno}, column {error.colno}"
        return replace(file, problem=f"{where}: not valid JSON ({error.msg}). None of its servers was started.")
    servers = data.get("mcpServers") if isinstance(data, dict) else None
    if isinstance(servers, dict):
        return replace(file, servers=servers)
    return file if data == {} else replace(file, problem=f'{path} has no "mcpServers" object. {_SHAPE}')
