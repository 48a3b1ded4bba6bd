"""Tool calls as an editor shows them: with a kind, locations, output, and diffs. What is not Markdown is fenced."""

import contextlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acp import schema

from jace.agent_core import events as ev
from jace.agent_core.events.client import CallDetails
from jace.agent_core.events.display import Display, with_local_notes
from jace.agent_core.events.questions import Approval
from jace.agent_core.llm.call_arguments import BadArguments, parse_arguments
from jace.agent_core.session import Session
from jace.agent_core.text import backticks, one_line, printable, revealed
from jace.agent_core.text.language import tr
from jace.agent_core.tools.executor import PARTIAL_CHARACTERS

Content = (
    schema.ContentToolCallContent
    | schema.FileEditToolCallContent
    | schema.TerminalToolCallContent
    | schema.ToolCallContentSession
)
_SHOWN_CHARACTERS = 50_000
_HUNK = re.compile(r"^@@ -(\d+,\d+) .*\n", re.MULTILINE)
CallUpdate = schema.ToolCallStart | schema.ToolCallProgress
_KINDS = {
    **dict.fromkeys(("grep_code", "glob_files", "search_code", "code_graph", "find_tools", "recall"), "search"),
    **dict.fromkeys(("write_file", "edit_file", "create_project", "revert_turn", "merge_worktree"), "edit"),
    "rename_symbol": "edit",
    **dict.fromkeys(("todo", "sub_agent", "submit_plan", "submit_result", "submit_review"), "think"),
    "execute_command": "execute",
    "web_fetch": "fetch",
    "web_search": "fetch",
}
_KIND_OF_EFFECT = {"read": "read", "shell": "execute", "commit": "execute", "network": "fetch"}


def fenced(text: str, language: str = "") -> str:
    fence = backticks(text)
    return f"{fence}{language}\n{printable(text).rstrip()}\n{fence}"


def block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=text)


def shown(text: str, language: str = "") -> list[Content]:
    return [schema.ContentToolCallContent(content=block(fenced(text, language)))] if text.strip() else []


def excerpt(text: str) -> list[Content]:
    rest = len(text) - _SHOWN_CHARACTERS
    return shown(
        tr("{text}\n… {count:,} more characters", text=text[:_SHOWN_CHARACTERS], count=rest) if rest > 0 else text
    )


def displayed(display: Display, root: Path) -> list[Content]:
    """A display as content. The log keeps only the hunks of a change, so each is given as its old and new lines."""
    if display.files:
        return [part for file in display.by_file() for part in displayed(file, root)]
    _, *parts = _HUNK.split(display.body)
    if not (display.kind == "diff" and display.path and parts):
        # A title is cut to one line, so the whole subject is here.
        heading = shown(revealed(f"{tr(display.verb)} {display.subject}  {display.note}"))
        return heading + shown(revealed(display.body), "diff" if display.kind == "diff" else "")
    return [
        schema.FileEditToolCallContent(
            path=str(root / display.path),
            old_text=None if span == "0,0" else _side(hunk, "-"),
            new_text=_side(hunk, "+"),
        )
        for span, hunk in zip(parts[::2], parts[1::2], strict=True)
    ]


def _side(hunk: str, sign: str) -> str:
    lines = hunk.split("\n")
    return "".join(
        line[1:] if following.startswith("\\ No newline") else f"{line[1:]}\n"
        for line, following in zip(lines, [*lines[1:], ""], strict=True)
        if line[:1] in (" ", sign)
    )


@dataclass
class _Open:
    """What is known of a call that has not ended."""

    details: CallDetails
    arguments: dict[str, Any] | None = None
    output: str = ""
    announced: bool = False


class Calls:
    """Turns the events of tool calls into the protocol's updates."""

    def __init__(self, session: Session, root: Path) -> None:
        self._session = session
        self._root = root
        self._open: dict[str, _Open] = {}

    async def update(self, event: ev.Event) -> CallUpdate | None:
        match event:
            case ev.AssistantMessage():
                for call in event.reply.tool_calls:
                    with contextlib.suppress(BadArguments):
                        self._known(event.agent_id, call.id).arguments = parse_arguments(call.arguments)
            case ev.QuestionAsked(question=Approval() as asked):
                fields = await self.asked(event.agent_id, asked)
                return self._update(event.agent_id, asked.call_id, fields)
            case ev.ToolStarted():
                await self._detailed(event.agent_id, event.call_id, "started")
                return self._update(event.agent_id, event.call_id, self._fields(event) | {"status": "in_progress"})
            case ev.ToolOutput() if known := self._open.get(_id(event.agent_id, event.call_id)):
                known.output = (known.output + event.text)[-PARTIAL_CHARACTERS:]
                return self._update(event.agent_id, event.call_id, {"content": shown(known.output)})
            case ev.ToolFinished():
                return await self._finished(event)
        return None

    async def asked(self, agent_id: str, asked: Approval) -> dict[str, Any]:
        """The fields of a call that needs approval, with all that the user must see to decide."""
        known = await self._detailed(agent_id, asked.call_id, "asked")
        details = known.details
        content = _changes(details) or displayed(asked.display, Path(details.root))
        if details.command:
            content = shown(revealed(details.command), "sh") + shown(revealed(asked.display.note))
        return self._described(known, asked.tool, details.effect, asked.display) | {
            "tool_call_id": _id(agent_id, asked.call_id),
            "status": "pending",
            "raw_input": asked.arguments,
            "content": content + shown(asked.reason),
        }

    async def _finished(self, event: ev.ToolFinished) -> CallUpdate:
        known, worked = await self._detailed(event.agent_id, event.call_id, "finished"), event.status == "ok"
        content = _changes(known.details)
        if worked and event.display.kind == "diff":
            content = content or displayed(event.display, Path(known.details.root))
        text = (event.display.body if event.display.log else "") or event.local_text or event.text
        text = with_local_notes(text, event.local_notes)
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
            locations.append(schema.ToolCallLocation(path=str(Path(known.details.root) / file.path), line=line))
        return {
            "title": one_line(revealed(f"{tr(display.verb)} {display.subject}")),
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
        return self._open.setdefault(_id(agent_id, call_id), _Open(CallDetails(root=str(self._root))))

    async def _detailed(self, agent_id: str, call_id: str, stage: str) -> _Open:
        known = self._known(agent_id, call_id)
        known.details = await self._session.query(
            "call_details", CallDetails, agent_id=agent_id, call_id=call_id, stage=stage
        )
        return known


def _id(agent_id: str, call_id: str) -> str:
    return call_id if agent_id == ev.MAIN else f"{agent_id}/{call_id}"


def _changes(details: CallDetails) -> list[Content]:
    whole = (schema.FileEditToolCallContent(path=f.path, old_text=f.before, new_text=f.after) for f in details.whole)
    return [*whole, *(part for diff in details.in_part for part in displayed(diff, Path(details.root)))]
