"""Reads a session from its log without opening it, so it may be in use anywhere. Call it in a thread."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from jace.agent_core import events as ev
from jace.agent_core.events.context import Compacted, replaced
from jace.agent_core.events.messages import ToolCall
from jace.agent_core.events.progress import Roster
from jace.agent_core.llm.call_arguments import BadArguments, parse_arguments
from jace.agent_core.storage.blobs import Blobs
from jace.agent_core.storage.codec import read_events
from jace.agent_core.storage.log import BLOBS, LOG_FILE, not_rewound
from jace.agent_core.tools.registry import USE_TOOL
from jace.app.server.shapes import Call, Message, Teammate


def transcript_id(session_id: str, compaction: Compacted) -> str:
    return f"{session_id}.{compaction.seq}"


def call_input(call: ToolCall) -> dict[str, Any]:
    """The arguments of the tool that really runs. Empty where the model's are not JSON: the result quotes them."""
    with suppress(BadArguments):
        values = parse_arguments(call.arguments)
        inner = values.get("arguments") if call.name == USE_TOOL.name else values
        return parse_arguments(inner) if isinstance(inner, str) else inner if isinstance(inner, dict) else {}
    return {}


class Record:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def conversation(self, agent_id: str) -> list[ev.Event]:
        """One agent's events, without what was cleared or rewound, and with what was compacted."""
        events: list[ev.Event] = []
        for event in not_rewound(self._events):
            if isinstance(event, ev.Cleared) and event.agent_id == ev.MAIN:
                events.clear()
            elif event.agent_id == agent_id:
                events.append(self._whole(event))
        return events

    def transcript(self, number: str) -> list[ev.Event] | None:
        """What a compaction replaced; with no number, the main agent's last. `None` if there is no such one."""
        found = [
            event
            for event in self._events()
            if isinstance(event, Compacted) and (str(event.seq) == number if number else event.agent_id == ev.MAIN)
        ]
        if not found:
            return None
        return [self._whole(each) for each in replaced(found[-1], self._events) if each.agent_id == found[-1].agent_id]

    def teammates(self) -> list[Teammate]:
        roster = Roster()
        for event in self._events():
            roster.apply(event)
        return [
            Teammate(agent_id=each.id, name=each.name, role=each.role, status=each.state, doing=each.doing)
            for each in roster.members.values()
        ]

    def messages(self, events: Iterable[ev.Event]) -> list[Message]:
        return [Message(id=each.seq, time=each.time, **fields) for each in events if (fields := self._message(each))]

    def _message(self, event: ev.Event) -> dict[str, Any]:
        match event:
            case ev.UserMessage():
                return {"role": "user", "content": event.text}
            case ev.AssistantMessage(reply=reply):
                calls = [Call(tool_call_id=c.id, tool_name=c.name, input=call_input(c)) for c in reply.tool_calls]
                return {"role": "assistant", "content": reply.text, "thinking": reply.reasoning, "tool_calls": calls}
            case ev.ToolFinished():
                call = {"tool_call_id": event.call_id, "tool_name": event.tool, "status": event.status}
                return {"role": "tool", "content": event.text} | call
            case Compacted():
                transcript = transcript_id(self._folder.name, event)
                return {"role": "compaction", "content": event.summary, "transcript_file": transcript}
        return {}

    def _events(self) -> Iterator[ev.Event]:
        return read_events(self._folder / LOG_FILE)

    def _whole(self, event: ev.Event) -> ev.Event:
        if isinstance(event, ev.ToolFinished) and event.blob:
            return replace(event, text=Blobs(self._folder / BLOBS).text(event.blob))
        return event
