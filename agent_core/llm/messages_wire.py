"""The adapter for Anthropic's Messages API: builds requests, reads replies, and learns what a server refuses."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn

from msgspec import Struct, field
from msgspec.structs import replace

from jace.agent_core.events import Emit
from jace.agent_core.events.data import encode
from jace.agent_core.events.messages import Reply, Request
from jace.agent_core.llm import thinking
from jace.agent_core.llm.chat_messages import Json, own_names, tool_of
from jace.agent_core.llm.chat_reader import ChatReader
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.llm.failures import Failure
from jace.agent_core.llm.fragments import whole_characters
from jace.agent_core.llm.messages_blocks import THINKING, BlockTranslator, Conversation, checksum, text_block
from jace.agent_core.llm.platforms import maker_of
from jace.agent_core.llm.provider_spec import KnownModel
from jace.agent_core.llm.tokens import estimate, estimate_request
from jace.agent_core.llm.wire import UNWANTED, RequestFix, Wire
from jace.agent_core.text.language import Message
from jace.agent_core.text.regex import regex

_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
# A paused turn goes on once it is sent back, as one that was cut off does.
_FINISHES = {"max_tokens": "length", "pause_turn": "length", "schema_enforcement_failed": "error"}

KeepThinking = Callable[[Reply, Sequence[Json]], Json]
"""Makes a reply's `extra` from the reply and its blocks up to the last thinking."""
# The API demands a cap on the reply, and several servers count it against the window.
_CAP, _CAP_OF_UNKNOWN_MODEL = 64_000, 32_000
_CAP_IN_A_FULL_WINDOW = 8192
_LOWEST_CAP = 256
_LOWEST_BUDGET = 1024
# Real tokens for each estimated one: with Claude's tokenizer, and at the very most.
_USUAL_SCALE, _HIGHEST_SCALE = 1.5, 3.0
_WANTS_THINKING = regex(r"(?:thinking|reasoning_content).*must be passed back|reasoning_content is missing")
_BAD_THINKING = regex(r"signature|thinking.* blocks? .*(?:modified|bound)|invalid .data. in .redacted_thinking")
_ABOUT_THINKING = regex("thinking|effort|output_config|budget_tokens")
_ABOUT_THE_CAP = regex(r"max_(?:completion_)?tokens|completion|output tokens|requested")


class _Block(Struct):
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
            raise Failure(Message("it answered as Chat Completions does, not as the Messages API"), kind="missing")
        elif "content" in event:
            self._add_counts(event.get("usage") or {})
            for index, block in enumerate(event["content"] or ()):
                self._open(index, block)
            self._stop(event)

    def _open(self, index: int, opening: Json) -> None:
        if index in self._blocks:
            raise Failure(Message("it began one part of its reply twice"), kind="broken")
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
            self._fail(Failure(explanation or Message("the model declined to go on"), kind="filtered"))
        self._finished_by(_FINISHES.get(self._stop_reason, self._stop_reason))


def headers_for(api_key: str) -> dict[str, str]:
    """The API's headers. The key is here as well as in `Authorization`, since each server reads only one."""
    return {"anthropic-version": "2023-06-01", **({"x-api-key": api_key} if api_key else {})}


class MessagesWire(Wire):
    path = "/messages"

    def __init__(self, endpoint: Endpoint, blobs: Callable[[str], bytes], stream: bool) -> None:
        super().__init__(endpoint, blobs, stream)
        self.headers = headers_for(endpoint.api_key)
        # People point ANTHROPIC_BASE_URL at other vendors, so the series counts only where the id names no maker.
        maker = maker_of(endpoint.model) or self._series
        self._is_claude = maker.name == "anthropic" or "claude" in endpoint.model.lower()
        self._ways_to_think = self._thinking_fields()
        self._cache_mark = self._optional.pop("cache_control", {"type": "ephemeral"})
        known_cap = min(endpoint.max_output, _CAP) if endpoint.max_output else _CAP_OF_UNKNOWN_MODEL
        self._cap: int = self._optional.pop("max_tokens", None) or endpoint.output_cap or known_cap
        self._scale = _USUAL_SCALE
        self._needs_thinking = maker.replay == "always"
        self._budget_needs_thinking = False
        self._refused: set[int] = set()
        self._refusals_of_thinking = 0
        self._last: tuple[Request, BlockTranslator, Conversation] | None = None
        self._last_tools: tuple[object, list[Json]] = (None, [])

    def _fields(self) -> Json:
        """The user's own extra fields. Those in the provider table are for Chat Completions."""
        table = {**self._series.extra, **self._series.models.get(self._endpoint.model, KnownModel()).extra}
        return {name: value for name, value in self._endpoint.extra.items() if (name, value) not in table.items()}

    def encode(self, request: Request) -> bytes:
        cap = self._cap_for(request)
        tools = self._tools(request)
        system = [text_block(request.system)] if request.system.strip() else []
        messages = self._translate(request, tools)[2].messages
        body: Json = {"model": self._endpoint.model, "max_tokens": cap, **self._thinking(cap, messages)}
        body |= {**self._optional, "stream": self._stream}
        # Writing to the cache costs extra, and nothing follows a lone question with no tools.
        if self._cache_mark and (tools or len(messages) > 1):
            # The server looks back only 20 blocks from a mark, so the end of the request before gets one too.
            asked = [message["content"] for message in messages if message["role"] == "user"]
            for blocks in filter(None, (tools, system, *asked[-2:])):
                blocks[-1] = {**blocks[-1], "cache_control": self._cache_mark}
        body |= {name: value for name, value in (("tools", tools), ("system", system)) if value}
        return encode({**body, "messages": messages})

    def reader(self, request: Request, emit: Emit) -> MessagesReader:
        last = self._last
        _, blocks, sent = last if last and last[0] is request else self._translate(request, self._tools(request))

        def keep(reply: Reply, layout: Sequence[Json]) -> Json:
            # Claude's thinking has no signature when it was cut off, and is then refused.
            if not layout or (self._is_claude and any(block.get("signature") == "" for block in layout)):
                return {}
            return {"thinking": blocks.stored(reply, layout, sent.checksum)}

        return MessagesReader(self._endpoint, own_names(request.tools), keep, emit)

    def adapt(self, failure: Failure) -> RequestFix | None:
        text = failure.text.lower()
        if failure.status in (404, 405) or failure.kind == "missing":
            return self._learn_path(text)
        if _WANTS_THINKING.search(text):
            if self._needs_thinking:
                return None
            self._needs_thinking = True
            return RequestFix("wants thinking on every past reply")
        if _BAD_THINKING.search(text):
            return self._learn_refused_thinking()
        if "expected `thinking`" in text and not self._budget_needs_thinking:
            self._budget_needs_thinking = True
            return RequestFix("cannot begin to think in the middle of a turn")
        if "cache_control" in text and self._cache_mark:
            self._cache_mark = None
            return RequestFix(Message("takes no cache marks, so long sessions may cost more"), tell=self._is_claude)
        if "max_tokens" in text and "budget_tokens" not in text:
            named = [int(number) for number in re.findall(r"\b\d{3,9}\b", re.sub(r"(?<=\d),(?=\d{3}\b)", "", text))]
            if lower := [number for number in named if _LOWEST_CAP <= number < self._cap]:
                self._cap = max(lower)
                return RequestFix(f"writes at most {self._cap} tokens")
        names_own_field = any(name in text for name in self._optional)
        if _ABOUT_THINKING.search(text) and self._ways_to_think[1:] and not names_own_field:
            return self._learn_thinking(text)
        return super().adapt(failure)

    def shorten_reply(self, failure: Failure, window: int | None) -> RequestFix | None:
        if not window or not _ABOUT_THE_CAP.search(failure.text):
            return None
        if window != self.window:
            self.window = window
        elif self._scale < _HIGHEST_SCALE:
            self._scale = _HIGHEST_SCALE
        else:
            return None
        return RequestFix("counts the longest reply against its window")

    def _tools(self, request: Request) -> list[Json]:
        tools = request.tools if self._endpoint.tools else ()
        if tools is not self._last_tools[0]:
            written = [
                {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
                for tool in (tool_of(each, self._series) for each in tools)
            ]
            self._last_tools = tools, written
        return list(self._last_tools[1])

    def _translate(self, request: Request, tools: list[Json]) -> tuple[Request, BlockTranslator, Conversation]:
        self._pictures.load(request)
        replays = self._refusals_of_thinking < 2
        blocks = BlockTranslator(
            self._series, self._pictures, bool(tools), replays, self._needs_thinking, self._refused
        )
        start = checksum([self._endpoint.platform, self._endpoint.model, tools, request.system])
        self._last = request, blocks, blocks.conversation(request.messages, start)
        return self._last

    def _cap_for(self, request: Request) -> int:
        cap = min(self._cap, request.output_cap or self._cap)
        if not self.window:
            return cap
        room = self.window - round(estimate_request(request) * self._scale)
        return min(cap, max(room, min(self.window // 8, _CAP_IN_A_FULL_WINDOW)))

    def _thinking_fields(self) -> list[thinking.Fields]:
        """The ways to ask for the effort, the likeliest first. The last asks for nothing."""
        endpoint = self._endpoint
        if "thinking" in self._optional:
            return [{}]
        if self._is_claude:
            return thinking.claude_ways(endpoint.model, endpoint.effort)
        return thinking.messages_ways(endpoint.effort, endpoint.thinking)

    def _thinking(self, cap: int, messages: list[Json]) -> thinking.Fields:
        fields = self._ways_to_think[0]
        if not (budget := fields.get("thinking", {}).get("budget_tokens")):
            return fields
        # The budget is part of the cap, and the answer needs room too.
        budget = min(budget, cap * 3 // 4)
        if budget < _LOWEST_BUDGET or (self._budget_needs_thinking and not _turn_began_with_thinking(messages)):
            return {}
        return {**fields, "thinking": {**fields["thinking"], "budget_tokens": budget}}

    def _learn_path(self, text: str) -> RequestFix | None:
        """Add `/v1` to the path. Vendors publish their addresses without it, as Anthropic's clients add it."""
        has_version = re.search(r"/v\d\w*$", self._endpoint.base_url.partition("?")[0])
        if has_version or "model" in text or self.path.startswith("/v1"):
            return None
        self.path = "/v1/messages"
        return RequestFix("has the Messages API under /v1")

    def _learn_refused_thinking(self) -> RequestFix | None:
        """Stop sending the thinking that was refused, and after a second refusal send none."""
        replayed = self._last[2].replayed if self._last else []
        if not replayed and not self._needs_thinking:
            return None
        self._needs_thinking = False
        self._refused.update(replayed)
        self._refusals_of_thinking += 1
        return RequestFix("cannot read its earlier thinking")

    def _learn_thinking(self, text: str) -> RequestFix:
        refused = self._ways_to_think.pop(0)
        if "display" in text and re.search(UNWANTED, text) and "display" in refused.get("thinking", {}):
            self._ways_to_think.insert(0, {**refused, "thinking": {"type": refused["thinking"]["type"]}})
            return RequestFix("has no choice of how thinking is shown")
        if self._ways_to_think[0] or self._endpoint.effort == "auto":
            return RequestFix("is asked to think in another way")
        return RequestFix(
            Message("refused thinking = {effort}, so it thinks as it likes", effort=self._endpoint.effort), tell=True
        )


def _turn_began_with_thinking(messages: list[Json]) -> bool:
    """Whether the replies since the user last spoke, if there are any, open with thinking."""
    opening = None
    for message in messages:
        first = message["content"][0]["type"]
        if message["role"] == "assistant":
            opening = opening or first
        elif first != "tool_result":
            opening = None
    return opening is None or opening in THINKING
