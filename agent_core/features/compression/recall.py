"""`recall`: searches and rereads the session's log, which has all that compression took out."""

import asyncio
import heapq
from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from jace.agent_core import events as ev
from jace.agent_core.context.history import with_attachments
from jace.agent_core.errors import ToolError
from jace.agent_core.events.board import AgentStarted
from jace.agent_core.events.context import Compacted
from jace.agent_core.events.display import Display
from jace.agent_core.storage.log import not_rewound
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message, marked, noted
from jace.agent_core.tools.arguments import Arguments
from jace.agent_core.tools.base import RunContext, Tool, ToolResult

_EXCERPT = 300
_OF_A_PLAN = ("planner", "worker", "reviewer")


class RecallArguments(Arguments, frozen=True):
    query: Annotated[str, Meta(description="Words to find")] = ""
    id: Annotated[int, Meta(description="An item to reread")] | None = None
    offset: Annotated[int, Meta(ge=0, description="In characters")] = 0


class Recall(Tool[RecallArguments]):
    name = "recall"
    description = "Search or reread earlier parts of this conversation that you cannot see."
    arguments = RecallArguments
    effect = "read"
    on_demand = True
    takes = "query"

    async def preview(self, arguments: RecallArguments, context: RunContext) -> Display:
        item = "" if arguments.id is None else Message("item {id}", id=arguments.id)
        return Display(verb=marked("Recall")).worded(subject=arguments.query or item)

    async def run(self, arguments: RecallArguments, context: RunContext) -> ToolResult:
        room = context.room(context.config.settings.tools.read_characters)
        if arguments.id is not None:
            return ToolResult(await asyncio.to_thread(_reread, arguments.id, arguments.offset, room, context))
        if not arguments.query.strip():
            raise ToolError("Give a query to search for, or the id of an item to reread.")
        return ToolResult(await asyncio.to_thread(_search, arguments.query, room, context))


def _items(context: RunContext, only: int | None = None) -> Iterator[tuple[int, str | Message, str]]:
    """The id, the source and the text of each part of this agent's conversation. A plan's agents get the main too."""
    start, agents = 0, {context.agent_id}
    for event in not_rewound(context.stored):
        if isinstance(event, ev.Cleared):
            start = event.seq
        elif isinstance(event, AgentStarted) and event.agent_id == context.agent_id and event.role in _OF_A_PLAN:
            agents.add(ev.MAIN)
    for event in not_rewound(context.stored):
        if event.agent_id not in agents or event.seq <= start or only not in (None, event.seq):
            continue
        match event:
            case ev.UserMessage():
                yield event.seq, Message("user"), with_attachments(event)
            case ev.Reminder() | Compacted():
                if only or isinstance(event, ev.Reminder):
                    yield event.seq, "Jace", event.text
            case ev.AssistantMessage() if only or not any(call.name == "recall" for call in event.reply.tool_calls):
                calls = [f"{call.name} {call.arguments}" for call in event.reply.tool_calls]
                author = Message("you" if event.agent_id == context.agent_id else "the main agent")
                yield event.seq, author, "\n".join([event.reply.text, *calls]).strip()
            case ev.ToolFinished() if only or event.tool != "recall":
                source = one_line(f"{event.tool} {event.display.in_english().subject}", 100)
                yield event.seq, source, event.text or context.blobs.text(event.blob)


def _reread(item: int, offset: int, room: int, context: RunContext) -> str:
    for _, source, text in _items(context, item):
        end = offset + room
        more = noted("[{n:,} more characters: recall again with offset {end}]", n=len(text) - end, end=end)
        head = noted("[{item}] {source}:", item=item, source=source)
        return "\n".join([head, text[offset:end], *([more] if end < len(text) else [])])
    raise ToolError("This conversation has no item {item}. Search with a query to get ids.", item=item)


def _search(query: str, room: int, context: RunContext) -> str:
    phrase = query.lower().strip()
    words = set(phrase.split())

    def hits() -> Iterator[tuple[int, int, str]]:
        for item, source, text in _items(context):
            lowered = f"{text}\n{source}".lower()
            if found := [word for word in words if word in lowered]:
                at = lowered.find(phrase if phrase in lowered else max(found, key=len))
                start = max(0, min(at, len(text) - _EXCERPT // 2) - _EXCERPT // 3)
                head = noted("[{item}] {source}, offset {start}:", item=item, source=source, start=start)
                line = f"{head} {one_line(text[start : start + _EXCERPT], _EXCERPT)}"
                yield 2 * (len(found) + (phrase in lowered)) + (str(source) == "user"), item, line

    best = heapq.nlargest(max(2, min(20, room // (_EXCERPT + 100))), hits())
    if not best:
        return noted("Nothing in this conversation has {query!r}. Try fewer or other words.", query=query)
    total = Message.plural("{n} match; give an id to reread one.", "{n} matches; give an id to reread one.", len(best))
    return "\n".join([noted(total), *(hit[2] for hit in best)])
