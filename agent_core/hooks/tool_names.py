"""Tool calls as a hook that was written for Claude Code expects them, and back."""

from typing import Any

from jace.agent_core.hooks.table import Entry
from jace.agent_core.tools.calls import Call
from jace.agent_core.workspace.workspace import Workspace

_TOOLS = {
    "execute_command": ("Bash",),
    "read_file": ("Read",),
    "write_file": ("Write",),
    "edit_file": ("Edit", "MultiEdit"),
    "glob_files": ("Glob",),
    "grep_code": ("Grep",),
    "list_dir": ("LS",),
    "web_fetch": ("WebFetch",),
    "web_search": ("WebSearch",),
    "sub_agent": ("Agent", "Task"),
    "todo": ("TodoWrite",),
    "load_skill": ("Skill",),
}
_ARGUMENTS = {
    "execute_command": ("background", "run_in_background"),
    "read_file": ("path", "file_path"),
    "write_file": ("path", "file_path"),
    "edit_file": ("path", "file_path"),
    "sub_agent": ("task", "prompt"),
    "load_skill": ("name", "skill"),
}


def name_for(entry: Entry, tool: str) -> str | None:
    """The name by which the hook's matcher knows the tool. Where it takes both, the hook's file decides."""
    theirs = _TOOLS.get(tool, ())
    return next(filter(entry.matches, (*theirs, tool) if entry.from_claude else (tool, *theirs)), None)


def tool_input(call: Call, workspace: Workspace) -> dict[str, Any]:
    """The arguments, under both names where they differ. `file_path` is absolute."""
    ours, theirs = _ARGUMENTS.get(call.tool.name, ("", ""))
    if ours not in call.values:
        return call.values
    value = call.values[ours]
    return call.values | {theirs: str(workspace.resolve(value)) if theirs == "file_path" else value}


def updated(call: Call, workspace: Workspace, change: dict[str, Any]) -> dict[str, Any]:
    """The call's arguments with a hook's changes, under whichever name it made them."""
    ours, theirs = _ARGUMENTS.get(call.tool.name, ("", ""))
    given = tool_input(call, workspace)
    changed = {ours if key == theirs else key: value for key, value in change.items() if given.get(key) != value}
    return call.values | changed
