"""Reads a reply of Anthropic's Messages API, streamed or whole, by restating its events as Chat Completions deltas."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NoReturn

from msgspec.structs import replace

from jace.agent_core.events import Emit
from jace.agent_core.events.messages import Reply
from jace.agent_core.llm.chat_messages import Json
from jace.agent_core.llm.chat_reader import ChatReader
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.llm.failures import Failure
from jace.agent_core.llm.fragments import whole_characters
from jace.agent_core.llm.messages_blocks import THINKING
from jace.agent_core.llm.tokens import estimate

_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
# A paused turn goes on once it is sent back, as one that was cut off does.
_FINISHES = {"max_tokens": "length", "pause_turn": "length", "schema_enforcement_failed": "error"}

KeepThinking = Callable[[Reply, Sequence[Json]], Json]
"""Makes a reply's `extra` from the reply and its blocks up to the last thinking."""


@dataclass
class _Block:
    opening: Json
    pieces: list[str] = field(default_factory=list)
    """The pieces of its text, thinking or arguments."""
    signature: str = ""
    closed: bool = False

    def layout(self) -> Json:
        kind, written = self.opening["type"], whole_characters("".join(self.pieces))
        if kind == "thinking":
            return {"type": kind, "thinking": written, "signature": self.signature}
        if kind == "redacted_thinking":
            return {"type": kind, "data": self.opening.get("data") or ""}
        return {"type": kind, "length": len(written)} if kind == "text" else {"type": kind}


class MessagesReader(ChatReader):
    def __init__(self, endpoint: Endpoint, names: Mapping[str, str], keep: KeepThinking, emit: Emit) -> None:
        super().__init__(endpoint, names, {}, emit)
        self._keep = keep
        self._blocks: dict[int, _Block] = {}
        self._counts: Json = {"cache_read_input_tokens": 0}
        self._stop_reason = ""

    def reply(self) -> Reply:
        reply = super().reply()
        if self.usage and not self._stop_reason:
            # The output is counted only at the end, and what came before a break is charged too.
            written = estimate("".join(piece for block in self._blocks.values() for piece in block.pieces))
            if written > self.usage.output:
                self.usage = replace(self.usage, output=written, estimated=True)
        layout = [block.layout() for block in self._blocks.values()]
        layout = [block for block in layout if block["type"] in (*THINKING, "text", "tool_use")]
        while layout and layout[-1]["type"] not in THINKING:
            layout.pop()
        return replace(reply, extra=self._keep(reply, layout)) if self.finished else reply

    def _event(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "content_block_delta":
            self._add(event["index"], event["delta"])
        elif kind == "content_block_start":
            self._open(event["index"], event["content_block"])
        elif kind == "content_block_stop":
            self._close(event["index"])
        elif kind == "message_start":
            self._add_counts(event["message"].get("usage") or {})
        elif kind == "message_delta":
            self._add_counts(event.get("usage") or {})
            if (event.get("delta") or {}).get("stop_reason"):
                self._stop(event["delta"])
        elif kind == "message_stop":
            if self._blocks and not self.finished and all(block.closed for block in self._blocks.values()):
                self._stop({})
        elif kind == "error" or event.get("error") or event.get("code") not in (None, 0, "0", 200):
            self._fail(Failure(event))
        elif "choices" in event:
            raise Failure("it answered as Chat Completions does, not as the Messages API", kind="missing")
        elif "content" in event:
            self._add_counts(event.get("usage") or {})
            for index, block in enumerate(event["content"] or ()):
                self._open(index, block)
            self._stop(event)

    def _open(self, index: int, opening: Json) -> None:
        if index in self._blocks:
            raise Failure("it began one part of its reply twice", kind="broken")
        kind = opening["type"]
        if kind == "thinking" and str(self._reasoning).strip():
            self._show("\n\n", "")
        self._blocks[index] = _Block(opening)
        if kind == "tool_use":
            self._call(index, opening, "")
        elif kind in ("text", "thinking"):
            self._add(index, opening)

    def _add(self, index: int, delta: Json) -> None:
        block = self._blocks[index]
        kind = block.opening["type"]
        block.signature += delta.get("signature") or ""
        piece = delta.get("partial_json" if kind == "tool_use" else kind)
        if not piece or kind not in ("text", "thinking", "tool_use"):
            return
        block.pieces.append("" + piece)  # Anything but text is a TypeError, which `feed` reports.
        if kind == "text":
            self._delta({"content": piece}, whole=False)
        elif kind == "thinking":
            self._show(piece, "")
        else:
            self._call(index, {}, piece)

    def _close(self, index: int) -> None:
        block = self._blocks[index]
        block.closed = True
        if block.opening["type"] == "tool_use" and not block.pieces and (given := block.opening.get("input")):
            self._add(index, {"partial_json": given if type(given) is str else json.dumps(given, ensure_ascii=False)})

    def _call(self, index: int, opening: Json, arguments: str) -> None:
        function = {"name": opening.get("name"), "arguments": arguments}
        self._delta({"tool_calls": [{"index": index, "id": opening.get("id"), "function": function}]}, whole=False)

    def _add_counts(self, counts: Json) -> None:
        """Take a usage event's totals. Some servers know the input only at the end, and others send zero there."""
        has_input = any(counts.get(name) for name in _INPUT_COUNTS)
        self._counts |= {
            name: value
            for name, value in counts.items()
            if value is not None and (has_input or name not in _INPUT_COUNTS)
        }
        self._count(self._counts)

    def _fail(self, failure: Failure) -> NoReturn:
        if not self._blocks:
            self.usage = None  # The input has been counted, but a request that ends before any output is not charged.
        raise failure

    def _stop(self, ending: Json) -> None:
        for index in self._blocks:
            self._close(index)
        self._stop_reason = str(ending.get("stop_reason") or "end_turn")
        if self._stop_reason == "refusal":
            explanation = (ending.get("stop_details") or {}).get("explanation")
            self._fail(Failure(explanation or "the model declined to go on", kind="filtered"))
        self._finished_by(_FINISHES.get(self._stop_reason, self._stop_reason))
