"""Corrects a reply, on any wire, before its listeners get it: calls written as text, stray reasoning and loops.

It turns calls in the text into proper calls, moves reasoning out of the answer, and cuts a reply that loops.
"""

import json
import time
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from jace.agent_core.events import CallDelta, DeltasWithdrawn, Emit, Event, ReasoningDelta, Retrying, TextDelta
from jace.agent_core.events.messages import Reply, Request, ToolCall
from jace.agent_core.llm.call_arguments import replayable
from jace.agent_core.llm.call_formats import CHANNELS
from jace.agent_core.llm.call_parser import CallStarts, SchemaOf
from jace.agent_core.llm.prose import Repetition
from jace.agent_core.llm.text_calls import (
    ReadText,
    ReplyContext,
    TextHolder,
    opens_channel,
    read_reasoning,
    read_text,
    split_reasoning,
)
from jace.agent_core.llm.tool_aliases import aliases_of

_THINKS_FIRST = "reasoning_in_text"
"""Marks a reply that began with unmarked reasoning, so that the next one is shown as reasoning from its first word."""
_SEALS = ("signature", "encrypted_content", "data")
_CALL_DELTA_SECONDS = 0.1

_WAS_REASONING = "The text above was the model's reasoning, not its answer."


class ReplyFilter:
    """Filters one request's reply. Give the model `emit`, and pass its reply through `finish`."""

    def __init__(
        self,
        request: Request,
        emit: Emit,
        before: str = "",
        names: Iterable[str] = (),
        schema_of: SchemaOf | None = None,
    ) -> None:
        """`before` is the text that this reply continues, which may have left a fence open.

        `names` and `schema_of` tell of the run's tools, of which the request may show only some.
        """
        schemas = {tool.name: tool.parameters for tool in request.tools}
        schema_of = schema_of or (lambda name: schemas.get(name, {}))
        self._setting = ReplyContext(_starts_for((*schemas, *names)), schema_of, request.messages)
        self._emit = emit
        self._before = before
        last = next((message for message in reversed(request.messages) if message.role == "assistant"), None)
        self._expects_thinking = bool(last and last.extra.get(_THINKS_FIRST)) and not before
        self._start_over()

    def _start_over(self) -> None:
        self._text = TextHolder(self._setting.starts, self._before, splits=True)
        self._reasoning = TextHolder(self._setting.starts)
        self._text_loop, self._reasoning_loop = Repetition(self._before), Repetition(reasoning=True)
        self._opening: str | None = ""
        """The first characters of the text, until it is clear that they open no channel."""
        self._text_is_reasoning = self._expects_thinking
        self._has_reasoning = False
        """Whether any reasoning has been emitted."""
        self._trims = False
        self._announced = 0.0

    def emit(self, event: Event) -> Event:
        if type(event) is TextDelta:
            self._release_reasoning()
            self._add_text(event.text)
            self._text_loop.add(event.text, self._text.closed)
        elif type(event) is ReasoningDelta:
            self._has_reasoning, self._text_is_reasoning = True, False
            if shown := self._reasoning.add(event.text):
                self._emit(ReasoningDelta(text=shown))
            self._reasoning_loop.add(event.text, self._reasoning.closed)
        else:
            if isinstance(event, Retrying):
                self._start_over()
            return self._emit(event)
        return event

    def finish(self, reply: Reply) -> Reply:
        """Return the reply as the model meant it, and emit what was held back and is no markup."""
        plain_reasoning = self._reasoning.found_plain(reply.reasoning)
        self._release_reasoning()
        thought, text = split_reasoning(reply.text, self._setting, self._before, unopened=not reply.reasoning.strip())
        all_reasoning = "\n\n".join(filter(None, [reply.reasoning, thought]))
        said, considered = ReadText(text), ReadText(all_reasoning)
        if thought or not self._text.found_plain(text):
            said = read_text(text, self._setting, reply.model, self._before)
        if thought or not plain_reasoning:
            considered = read_reasoning(all_reasoning, self._setting, reply.model)
        answered = text.strip() or reply.tool_calls or reply.finish == "length"
        meant = said if answered else considered
        calls = (*reply.tool_calls, *_not_among(meant.calls, reply.tool_calls))
        finish = "lost" if meant.lost and not calls else "stop" if calls and reply.finish == "lost" else reply.finish
        extra = reply.extra if considered.text == all_reasoning else _sealed_only(reply.extra)
        if thought and not opens_channel(reply.text):
            extra = extra | {_THINKS_FIRST: True}
        self._release_text(said.text, considered.text if thought else "")
        return replace(reply, text=said.text, reasoning=considered.text, tool_calls=calls, finish=finish, extra=extra)

    def _add_text(self, piece: str) -> None:
        if self._opening is not None:
            self._opening = piece = self._opening + piece
            if any(opening.startswith(piece.lstrip()) for opening, _, _ in CHANNELS):
                return
            self._opening, self._text.closed = None, opens_channel(piece)
        if self._trims:
            piece = piece.lstrip()
            self._trims = not piece
        gate = self._text
        if shown := gate.add(piece):
            self._emit(ReasoningDelta(text=shown) if self._text_is_reasoning else TextDelta(text=shown))
        if gate.answer is not None:
            self._end_reasoning(gate.answer)
        elif gate.closed and time.monotonic() - self._announced >= _CALL_DELTA_SECONDS:
            self._announced = time.monotonic()
            self._emit(CallDelta(name="", characters=len(gate.held)))

    def _end_reasoning(self, answer: str) -> None:
        """Handle a lone `</think>`. After reasoning that was marked as such, it is left to `finish`."""
        thought = "".join(self._text.shown)
        if self._has_reasoning and thought.strip():
            self._text.answer, self._text.closed = None, True
            return
        if thought.strip() and not self._text_is_reasoning:
            self._emit(DeltasWithdrawn(note=_WAS_REASONING))
            self._emit(ReasoningDelta(text=thought))
        self._text, self._text_is_reasoning = TextHolder(self._setting.starts, self._before), False
        self._has_reasoning = self._trims = True
        self._add_text(answer)

    def _release_reasoning(self) -> None:
        if self._reasoning.held:
            shown = "".join(self._reasoning.shown)
            whole = read_reasoning(shown + self._reasoning.held, self._setting, "").text
            self._reasoning = TextHolder(self._setting.starts)
            if rest := whole[len(shown) :]:
                self._emit(ReasoningDelta(text=rest))

    def _release_text(self, text: str, thought: str) -> None:
        shown = "".join(self._text.shown)
        if shown.strip() and (self._text_is_reasoning or not text.startswith(shown.rstrip())):
            self._emit(DeltasWithdrawn(note=_WAS_REASONING))
            shown = ""
        elif not (shown.strip() or text.startswith(shown)):
            shown = ""
        if thought and not (shown.strip() or self._has_reasoning):
            self._emit(ReasoningDelta(text=thought))
        if rest := text[len(shown) :]:
            self._emit(TextDelta(text=rest))


@lru_cache(maxsize=16)
def _starts_for(tools: tuple[str, ...]) -> CallStarts:
    aliases = [aliases_of(tool) for tool in tools]
    others = {name for each in aliases for name in (*each.claude, *each.others, *each.implied)}
    return CallStarts({*tools, *others, *map(str.lower, others)})


def _not_among(found: Iterable[ToolCall], proper: Iterable[ToolCall]) -> list[ToolCall]:
    """The calls in the text that the server has not also sent as proper calls."""

    def meaning(call: ToolCall) -> tuple[str, dict[str, str]]:
        return call.name, {key: str(value).strip() for key, value in json.loads(replayable(call.arguments)).items()}

    found = list(found)
    known = [meaning(call) for call in proper] if found else []
    return [call for call in found if meaning(call) not in known]


def _sealed_only(extra: dict[str, Any]) -> dict[str, Any]:
    """Drops the provider's own copies of reasoning that held markup. One that is signed must go back as it came."""
    return {
        name: value
        for name, value in extra.items()
        if not isinstance(value, list)
        or any(part.get(seal) for part in value if isinstance(part, dict) for seal in _SEALS)
    }
