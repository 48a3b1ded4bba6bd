"""Tool calls as an editor shows them: with a kind, locations, output as it comes, and whole files for a diff."""

import asyncio
import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acp import schema

from jace.agent_core import events as ev
from jace.agent_core.engine.feature import Feature
from jace.agent_core.errors import JaceError
from jace.agent_core.events.display import Display
from jace.agent_core.events.questions import Approval
from jace.agent_core.llm.call_arguments import BadArguments, parse_arguments
from jace.agent_core.text import one_line, revealed
from jace.agent_core.tools.base import RunContext, ToolResult
from jace.agent_core.tools.builtin.file_change import FileChange, Plan, Written
from jace.agent_core.tools.calls import Call
from jace.agent_core.tools.executor import PARTIAL_CHARACTERS
from jace.agent_core.workspace.encoding import decode
from jace.agent_core.workspace.notebooks import is_notebook
from jace.app.acp.content import Content, displayed, excerpt, shown

CallUpdate = schema.ToolCallStart | schema.ToolCallProgress

_KINDS = {
    **dict.fromkeys(("grep_code", "glob_files", "search_code", "code_graph", "find_tools", "recall"), "search"),
    **dict.fromkeys(("write_file", "edit_file", "create_project", "revert_turn", "merge_worktree"), "edit"),
    **dict.fromkeys(("todo", "sub_agent", "submit_plan", "submit_result", "submit_review"), "think"),
    "execute_command": "execute",
    "web_fetch": "fetch",
    "web_search": "fetch",
}
_KIND_OF_EFFECT = {"read": "read", "shell": "execute", "commit": "execute", "network": "fetch"}
_WHOLE_FILE_BYTES = 1_000_000


@dataclass
class _Open:
    """What is known of a call that has not ended."""

    arguments: dict[str, Any] | None = None
    call: Call | None = None
    context: RunContext | None = None
    written: Written | None = None
    output: str = ""
    announced: bool = False


class Calls(Feature):
    """As a feature it sees what no event holds: the folder that a call works in, and the files around a change."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._open: dict[str, _Open] = {}

    async def before_tool(self, call: Call, context: RunContext) -> None:
        if _is_shown(context.agent_id):
            known = self._known(context.agent_id, call.id)
            known.call, known.context = call, context

    async def after_tool(self, call: Call, result: ToolResult, context: RunContext) -> ToolResult:
        if isinstance(result, Written) and _is_shown(context.agent_id):
            self._known(context.agent_id, call.id).written = result
        return result

    async def update(self, event: ev.Event) -> CallUpdate | None:
        if not _is_shown(event.agent_id):
            return None
        match event:
            case ev.AssistantMessage():
                for call in event.reply.tool_calls:
                    with contextlib.suppress(BadArguments):
                        self._known(event.agent_id, call.id).arguments = parse_arguments(call.arguments)
            case ev.QuestionAsked(question=Approval() as asked):
                fields = await self.asked(event.agent_id, asked)
                return self._update(event.agent_id, asked.call_id, fields)
            case ev.ToolStarted():
                return self._update(event.agent_id, event.call_id, self._fields(event) | {"status": "in_progress"})
            case ev.ToolOutput() if known := self._open.get(_id(event.agent_id, event.call_id)):
                known.output = (known.output + event.text)[-PARTIAL_CHARACTERS:]
                return self._update(event.agent_id, event.call_id, {"content": shown(known.output)})
            case ev.ToolFinished():
                return await self._finished(event)
        return None

    async def asked(self, agent_id: str, asked: Approval) -> dict[str, Any]:
        """All that the user must see to decide."""
        known = self._known(agent_id, asked.call_id)
        effect = known.call.action.effect if known.call else ""
        content = await asyncio.to_thread(_planned, known) or displayed(asked.display, self._root_of(known))
        if known.call and (command := known.call.action.command):
            content = shown(revealed(command), "sh") + shown(revealed(asked.display.note))
        return self._described(known, asked.tool, effect, asked.display) | {
            "tool_call_id": _id(agent_id, asked.call_id),
            "status": "pending",
            "raw_input": asked.arguments,
            "content": content + shown(asked.reason),
        }

    async def _finished(self, event: ev.ToolFinished) -> CallUpdate:
        known, worked = self._known(event.agent_id, event.call_id), event.status == "ok"
        content: list[Content] = []
        if written := known.written:
            content = await asyncio.to_thread(_whole, written.plans, self._root_of(known))
        if worked and event.display.kind == "diff":
            content = content or displayed(event.display, self._root_of(known))
        text = (event.display.body if event.display.log else "") or event.text
        ending = {"status": "completed" if worked else "failed", "content": content or excerpt(text)}
        update = self._update(event.agent_id, event.call_id, self._fields(event) | ending)
        del self._open[_id(event.agent_id, event.call_id)]
        return update

    def _fields(self, event: ev.ToolStarted | ev.ToolFinished) -> dict[str, Any]:
        return self._described(self._known(event.agent_id, event.call_id), event.tool, event.effect, event.display)

    def _described(self, known: _Open, tool: str, effect: str, display: Display) -> dict[str, Any]:
        locations = []
        for file in (each for each in display.by_file() if each.path):
            hunk = re.match(r"@@ \S+ \+(\d+)", file.body) if file.kind == "diff" else None
            offset = (known.arguments or {}).get("offset")
            line = int(hunk[1]) if hunk else offset if isinstance(offset, int) and offset > 0 else None
            locations.append(schema.ToolCallLocation(path=str(self._root_of(known) / file.path), line=line))
        return {
            "title": one_line(revealed(f"{display.verb} {display.subject}")),
            "kind": _KINDS.get(tool) or _KIND_OF_EFFECT.get(effect, "other"),
            "locations": locations,
        }

    def _update(self, agent_id: str, call_id: str, fields: dict[str, Any]) -> CallUpdate:
        known, fields = self._known(agent_id, call_id), fields | {"tool_call_id": _id(agent_id, call_id)}
        if known.announced or "title" not in fields:
            return schema.ToolCallProgress(**fields)
        known.announced = True
        return schema.ToolCallStart.model_validate({"raw_input": known.arguments} | fields)

    def _known(self, agent_id: str, call_id: str) -> _Open:
        return self._open.setdefault(_id(agent_id, call_id), _Open())

    def _root_of(self, known: _Open) -> Path:
        return known.context.workspace.root if known.context else self._root


def _is_shown(agent_id: str) -> bool:
    """Forks are Jace's own housekeeping."""
    return not agent_id.startswith("fork-")


def _id(agent_id: str, call_id: str) -> str:
    return call_id if agent_id == ev.MAIN else f"{agent_id}/{call_id}"


def _planned(known: _Open) -> list[Content]:
    call, context = known.call, known.context
    if call and context and isinstance(call.tool, FileChange):
        with contextlib.suppress(JaceError, OSError):
            return _whole(call.tool.plan(call.arguments, context), context.workspace.root)
    return []


def _whole(plans: Sequence[Plan], root: Path) -> list[Content]:
    return [part for plan in plans for part in _whole_file(plan) or displayed(plan.display, root)]


def _whole_file(plan: Plan) -> list[Content]:
    path, before, after = plan.path, plan.before, plan.after
    if max(len(before or b""), len(after)) <= _WHOLE_FILE_BYTES and not is_notebook(path.name):
        with contextlib.suppress(JaceError):
            old, new = (None if before is None else decode(before, path.name)[0]), decode(after, path.name)[0]
            return [schema.FileEditToolCallContent(path=str(path), old_text=old, new_text=new)]
    return []
