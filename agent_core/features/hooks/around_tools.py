"""Runs the hooks before and after a tool call, which they see in the shape that Claude Code gives it."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from jace.agent_core.events.data import encode
from jace.agent_core.features.hooks.runner import HookRunner
from jace.agent_core.features.hooks.table import Entry
from jace.agent_core.llm.tool_aliases import aliases_of
from jace.agent_core.policy.rules import RENAME
from jace.agent_core.text.language import Message
from jace.agent_core.tools.base import RunContext, ToolResult
from jace.agent_core.tools.builtin.edit import EditArguments
from jace.agent_core.tools.calls import Call
from jace.agent_core.workspace.workspace import Workspace

if TYPE_CHECKING:
    from jace.agent_core.features.hooks.process import Response


class _Match(Struct, frozen=True):
    tool_name: str
    may_allow: bool
    """Whether the hook may allow the call: all that narrows the hook is understood, and covers the whole call."""


async def before(hook_runner: HookRunner, call: Call, context: RunContext) -> tuple[Call, list["Response"]]:
    """Run the hooks before a call, and return it as changed, with their answers. An `allow` must cover every file."""
    parts, changed, answers = by_file(call, context.workspace), [], []
    for part in parts:
        part_now, responses = await _before_one(hook_runner, part, context)
        if any(each.block or each.halt for each in responses):
            where = f"{part.action.paths[0]}: " if len(parts) > 1 else ""
            return call, [
                replace(each, block=each.block and Message.joined("", [where, each.block])) for each in responses
            ]
        changed.append(part_now)
        answers.append(responses)
    allowed = all(any(each.permission == "allow" for each in responses) for responses in answers)
    flat = [each if allowed else _without_allow(each) for responses in answers for each in responses]
    same = all(now is part for now, part in zip(changed, parts, strict=True))
    return (call if same else rejoined(call, changed)), flat


async def _before_one(hook_runner: HookRunner, call: Call, context: RunContext) -> tuple[Call, list["Response"]]:
    """Run the hooks for one file's call. Each may change it once. The answers are to the call in its last form."""
    changers: list[Response] = []
    while True:
        matches = await _matching(hook_runner, "PreToolUse", call, context)
        if changers:
            matches = {each: it for each, it in matches.items() if each != changers[-1].entry and not each.background}
        responses = await _run(hook_runner, matches, call, context)
        changing = [each for each in responses if _updated(call, each, context) != call.values]
        responses = [each if matches[each.entry].may_allow else _without_allow(each) for each in responses]
        done = [each.entry for each in changers]
        changer = next((each for each in responses if each.entry not in done and _among(each, changing)), None)
        if changer is None or any(each.block or each.halt for each in responses):
            # A hook that wants yet other arguments has not allowed these.
            return call, changers[-1:] + [_without_allow(it) if _among(it, changing) else it for it in responses]
        changers.append(changer)
        call = call.with_values(_updated(call, changer, context))


async def after(
    hook_runner: HookRunner, call: Call, result: ToolResult, context: RunContext
) -> tuple[ToolResult, list["Response"]]:
    """Run the hooks after a call, and return the result as they replaced it. Each works on what the one before left."""
    answers = []
    for part in by_file(call, context.workspace):
        result, responses = await _after_one(hook_runner, part, result, context)
        answers += responses
    return result, answers


async def _after_one(
    hook_runner: HookRunner, call: Call, result: ToolResult, context: RunContext
) -> tuple[ToolResult, list["Response"]]:
    matches = await _matching(hook_runner, "PostToolUseFailure" if result.failed else "PostToolUse", call, context)
    responses = replacing = await _run(hook_runner, matches, call, context, **_outcome(result))
    while replacing := [each for each in replacing if each.output is not None]:
        result = replace(result, text=_as_text(replacing[0].output, result.text), images=())
        others = {each.entry: matches[each.entry] for each in replacing[1:]}
        replacing = await _run(hook_runner, others, call, context, **_outcome(result))
    return result, responses


async def _matching(hook_runner: HookRunner, event: str, call: Call, context: RunContext) -> dict[Entry, _Match]:
    matches = {}
    tools = ["write_file", call.tool.name] if creates(call) else [call.tool.name]
    tools += ["edit_file"] if call.tool.name == RENAME else []
    for entry in hook_runner.entries(event):
        name = next(filter(None, (name_for(entry, tool) for tool in tools)), None)
        if entry not in matches and name:
            rule = entry.condition
            fit = await asyncio.to_thread(context.policy.fits, rule, call.action) if rule else "whole"
            if fit != "no":
                matches[entry] = _Match(name, may_allow=fit == "whole" and not entry.unknown)
    return matches


async def _run(
    hook_runner: HookRunner, matches: dict[Entry, _Match], call: Call, context: RunContext, **fields: Any
) -> list["Response"]:
    if not matches:
        return []
    fields |= {"tool_input": tool_input(call, context.workspace), "tool_use_id": call.id}
    if call.action.cwd:
        fields["cwd"] = str(context.workspace.resolve(call.action.cwd))
    return await hook_runner.run({each: {"tool_name": it.tool_name, **fields} for each, it in matches.items()}, context)


def _updated(call: Call, response: "Response", context: RunContext) -> dict[str, Any]:
    return updated(call, context.workspace, response.updated) if response.updated else call.values


def _among(response: "Response", others: list["Response"]) -> bool:
    return any(response.entry == each.entry for each in others)


def _without_allow(response: "Response") -> "Response":
    return replace(response, permission="") if response.permission == "allow" else response


def _outcome(result: ToolResult) -> dict[str, Any]:
    if result.failed:
        return {"error": result.text}
    return {"tool_response": {"success": True, "output": result.text, "stdout": result.text, "stderr": ""}}


def _as_text(output: Any, original: str) -> str:
    """The text of a replaced result, given in the shape that the hook got, or as a result of Claude Code or MCP."""
    if isinstance(output, list):
        return "\n".join(_as_text(block, original) for block in output)
    if not isinstance(output, dict):
        return str(output)
    if printed := [str(output[key]) for key in ("stdout", "output") if key in output]:
        # The hook got the text under both names, and may have changed only one.
        text = next((each for each in printed if each != original), original)
        return "\n".join(filter(None, (text, str(output.get("stderr") or ""))))
    inner = next((key for key in ("file", "content", "text") if key in output), None)
    return _as_text(output[inner], original) if inner else encode(output).decode()


def name_for(entry: Entry, tool: str) -> str | None:
    """The name by which the hook's matcher knows the tool. Where it takes both, the hook's file decides."""
    theirs = aliases_of(tool).claude
    return next(filter(entry.matches, (*theirs, tool) if entry.from_claude else (tool, *theirs)), None)


def by_file(call: Call, workspace: Workspace) -> list[Call]:
    """Split a call into one for each file that it edits, since a hook expects one `file_path`."""
    arguments = call.arguments
    if call.tool.name == RENAME and len(call.action.paths) > 1:
        return [call.with_values(call.values | {"path": path, "paths": [path]}) for path in call.action.paths]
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
    """Join the calls of `by_file` into one again."""
    if len(parts) == 1 or call.tool.name == RENAME:  # A rename that a hook has changed is refused.
        return parts[0]
    return call.with_values({"edits": [edit.as_values() for part in parts for edit in part.arguments.each()]})


def creates(call: Call) -> bool:
    """Whether it is an edit that gives a file's whole content, as Claude Code's `Write` does."""
    return isinstance(call.arguments, EditArguments) and not call.arguments.each()[0].old_string


def tool_input(call: Call, workspace: Workspace) -> dict[str, Any]:
    """A call's arguments for a hook, under both agents' names where they differ. `file_path` is absolute."""
    values = dict(call.values)
    for ours, theirs in aliases_of(call.tool.name).in_hooks.items():
        if ours in values:
            values[theirs] = str(workspace.resolve(values[ours])) if theirs == "file_path" else values[ours]
    if call.tool.built_in and (edits := values.get("edits")):
        # A guard that knows only single edits must still see all the text.
        values |= {name: "\n".join(edit[name] for edit in edits) for name in ("old_string", "new_string")}
    if call.tool.name == RENAME:
        values["file_path"] = str(workspace.resolve(call.action.paths[0]))
        values |= {"old_string": values["symbol"], "new_string": values["new_name"]}
    if creates(call):
        values["content"] = values["new_string"]
    return values


def updated(call: Call, workspace: Workspace, change: dict[str, Any]) -> dict[str, Any]:
    """The call's arguments with a hook's changes, under whichever name it made them."""
    ours = {theirs: name for name, theirs in aliases_of(call.tool.name).in_hooks.items()}
    ours |= {"content": "new_string"} if creates(call) else {}
    given = tool_input(call, workspace)
    return call.values | {ours.get(key, key): value for key, value in change.items() if given.get(key) != value}
