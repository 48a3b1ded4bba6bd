"""Tool calls as a hook that was written for Claude Code expects them, and back."""

from pathlib import Path
from typing import Any

from jace.agent_core.features.hooks.table import Entry
from jace.agent_core.llm.tool_aliases import aliases_of
from jace.agent_core.tools.builtin.edit import EditArguments
from jace.agent_core.tools.calls import Call
from jace.agent_core.workspace.workspace import Workspace


def name_for(entry: Entry, tool: str) -> str | None:
    """The name by which the hook's matcher knows the tool. Where it takes both, the hook's file decides."""
    theirs = aliases_of(tool).claude
    return next(filter(entry.matches, (*theirs, tool) if entry.from_claude else (tool, *theirs)), None)


def by_file(call: Call, workspace: Workspace) -> list[Call]:
    """A call for each file that this one edits, since a hook expects one `file_path`."""
    arguments = call.arguments
    if not (isinstance(arguments, EditArguments) and any(edit.path for edit in arguments.edits or ())):
        return [call]
    groups: dict[Path, list[dict[str, Any]]] = {}
    for edit in arguments.each():
        groups.setdefault(workspace.resolve(edit.path), []).append(edit.as_values())
    parts = []
    for edits in groups.values():
        path = edits[0]["path"]
        # Another spelling stays, because a rule may cover the link and not the file.
        inner = [{key: value for key, value in edit.items() if (key, value) != ("path", path)} for edit in edits]
        parts.append(call.with_values(edits[0] if len(edits) == 1 else {"path": path, "edits": inner}))
    return parts


def rejoined(call: Call, parts: list[Call]) -> Call:
    """The one call that does what those of `by_file` do."""
    if len(parts) == 1:
        return parts[0]
    return call.with_values({"edits": [edit.as_values() for part in parts for edit in part.arguments.each()]})


def creates(call: Call) -> bool:
    """Whether it is an edit that gives a file's whole content, as Claude Code's `Write` does."""
    return isinstance(call.arguments, EditArguments) and not call.arguments.each()[0].old_string


def tool_input(call: Call, workspace: Workspace) -> dict[str, Any]:
    """The arguments, under both names where they differ. `file_path` is absolute."""
    values = dict(call.values)
    for ours, theirs in aliases_of(call.tool.name).in_hooks.items():
        if ours in values:
            values[theirs] = str(workspace.resolve(values[ours])) if theirs == "file_path" else values[ours]
    if call.tool.built_in and (edits := values.get("edits")):
        # A guard that knows only single edits must still see all the text.
        values |= {name: "\n".join(edit[name] for edit in edits) for name in ("old_string", "new_string")}
    if creates(call):
        values["content"] = values["new_string"]
    return values


def updated(call: Call, workspace: Workspace, change: dict[str, Any]) -> dict[str, Any]:
    """The call's arguments with a hook's changes, under whichever name it made them."""
    ours = {theirs: name for name, theirs in aliases_of(call.tool.name).in_hooks.items()}
    ours |= {"content": "new_string"} if creates(call) else {}
    given = tool_input(call, workspace)
    return call.values | {ours.get(key, key): value for key, value in change.items() if given.get(key) != value}
