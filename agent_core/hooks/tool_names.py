"""Tool calls as a hook that was written for Claude Code expects them, and back."""

from typing import Any

from jace.agent_core.hooks.table import Entry
from jace.agent_core.tool_aliases import aliases_of
from jace.agent_core.tools.calls import Call
from jace.agent_core.workspace.workspace import Workspace


def name_for(entry: Entry, tool: str) -> str | None:
    """The name by which the hook's matcher knows the tool. Where it takes both, the hook's file decides."""
    theirs = aliases_of(tool).claude
    return next(filter(entry.matches, (*theirs, tool) if entry.from_claude else (tool, *theirs)), None)


def tool_input(call: Call, workspace: Workspace) -> dict[str, Any]:
    """The arguments, under both names where they differ. `file_path` is absolute."""
    values = dict(call.values)
    for ours, theirs in aliases_of(call.tool.name).in_hooks.items():
        if ours in values:
            values[theirs] = str(workspace.resolve(values[ours])) if theirs == "file_path" else values[ours]
    if call.tool.built_in and (edits := values.get("edits")):
        # A guard that knows only single edits must still see all the text.
        values |= {name: "\n".join(edit[name] for edit in edits) for name in ("old_string", "new_string")}
    return values


def updated(call: Call, workspace: Workspace, change: dict[str, Any]) -> dict[str, Any]:
    """The call's arguments with a hook's changes, under whichever name it made them."""
    ours = {theirs: name for name, theirs in aliases_of(call.tool.name).in_hooks.items()}
    given = tool_input(call, workspace)
    return call.values | {ours.get(key, key): value for key, value in change.items() if given.get(key) != value}
