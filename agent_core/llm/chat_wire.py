"""The Chat Completions adapter: builds requests, and learns what one server will not take."""

import re
from collections.abc import Iterable

from jace.agent_core.events import Emit
from jace.agent_core.events.data import encode
from jace.agent_core.events.messages import Image, Request
from jace.agent_core.llm.chat_messages import (
    CACHE_MARK,
    Json,
    MessageTranslator,
    alternating,
    cache_marked,
    own_names,
    tool_of,
    without_system,
    without_tools,
)
from jace.agent_core.llm.chat_reader import ChatReader
from jace.agent_core.llm.failures import Failure
from jace.agent_core.llm.provider_spec import Replay
from jace.agent_core.llm.wire import UNWANTED, RequestFix, Wire
from jace.agent_core.text.language import Message
from jace.agent_core.text.regex import regex

_WANTS_REASONING = regex(r"reasoning_content.*(?:passed back|missing|required)|missing.*reasoning_content")
_NAMES_REASONING = regex(r"reasoning_content|(?:messages|assistant).*\breasoning\b|\breasoning\b.*messages")
_WANTS_TURNS = regex(
    r"must alternate|should alternate|unexpected role '\w+' after|successive (?:user|assistant)"
    r"|system role (?:is )?not supported|only user and assistant roles"
)
_WANTS_THINK_TAGS = "minimax"
"""Part of the ids of the models that need their `<think>` blocks back, wherever they are served."""
_RESHAPINGS = ("", "wants roles to alternate", "has no system role", "has no tool role")


class ChatWire(Wire):
    path = "/chat/completions"

    _learned_replay: Replay | None = None
    _learned_signing = False
    _refused_marks = False
    _reshaping = 0
    _offered_responses = False
    _tools: tuple[object, list[Json]] = (None, [])
    """The last tools and their wire form, which would otherwise be a fifth of a step's work."""
    _translator: MessageTranslator | None = None

    def _fields(self) -> Json:
        return {"stream_options": {"include_usage": True}, **self._endpoint.extra, **self._endpoint.thinking}

    def encode(self, request: Request) -> bytes:
        tools = request.tools if self._endpoint.tools else ()
        body: Json = {"model": self._endpoint.model, **self._optional, "stream": self._stream}
        if not self._stream:
            body.pop("stream_options", None)
        if not (self._stream and tools):
            body.pop("tool_stream", None)
        if cap := request.cap_under(self._endpoint.output_cap):
            body[self._series.output_field] = cap
        if tools:
            if tools is not self._tools[0]:
                self._tools = tools, [{"type": "function", "function": tool_of(tool, self._series)} for tool in tools]
            body["tools"] = self._tools[1]
        self._pictures.load(request)
        signed = self._series.signed_calls or self._learned_signing
        replay, translation = self._replay(request), self._translator
        if not translation or (translation.replay, translation.signed_calls) != (replay, signed):
            think_tags = _WANTS_THINK_TAGS in self._endpoint.model.lower()
            translation = self._translator = MessageTranslator(self._series, replay, signed, self._picture, think_tags)
        system = [{"role": "system", "content": request.system}] if request.system.strip() else []
        body["messages"] = self._reshaped([*system, *translation.of(request.messages)])
        if self._marks_cache:
            for at in (0, -1) if system else (-1,):
                body["messages"][at] = cache_marked(body["messages"][at])
            if tools:
                body["tools"] = [*body["tools"][:-1], {**body["tools"][-1], **CACHE_MARK}]
        return encode(body)

    @property
    def _marks_cache(self) -> bool:
        pattern = self._series.cache_marks
        return bool(pattern and re.search(pattern, self._endpoint.model.lower())) and not self._refused_marks

    def reader(self, request: Request, emit: Emit) -> ChatReader:
        extra = {"replay": self._learned_replay, "platform": self._endpoint.platform} if self._learned_replay else {}
        return ChatReader(self._endpoint, own_names(request.tools), extra, emit)

    def adapt(self, failure: Failure) -> RequestFix | None:
        text = failure.text.lower()
        if _WANTS_REASONING.search(text):
            return self._learn_replay("always")
        if "thought_signature" in text and not self._learned_signing:
            self._learned_signing = True
            return RequestFix("wants tool calls signed")
        if _WANTS_TURNS.search(text):
            if self._reshaping == len(_RESHAPINGS) - 1:
                return None
            self._reshaping += 1
            return RequestFix(_RESHAPINGS[self._reshaping])
        if re.search("function tools with reasoning_effort|v1/responses|responses api", text) or (
            "reasoning_effort" in text and "'none'" in text and self._endpoint.effort == "auto"
        ):
            return self._learn_tools_need(text)
        if _NAMES_REASONING.search(text) and re.search(UNWANTED, text):
            return self._learn_replay("never")
        if "cache_control" in text and self._marks_cache:
            self._refused_marks = True
            return RequestFix(Message("takes no cache marks here, so each request may be paid in full"), tell=True)
        if "max_tokens" in text and self._optional.pop("max_tokens", None):
            return RequestFix("takes no such max_tokens")
        return super().adapt(failure)

    def _learn_tools_need(self, text: str) -> RequestFix | None:
        """Adapt to a server that refuses tools with thinking: by the Responses API where it may have that."""
        tried = self._offered_responses or self._endpoint.spare_wire
        if not tried and ("responses" in text or "reasoning_effort" in self._optional):
            self._offered_responses = True
            return RequestFix("needs the Responses API for tools", wire="responses")
        if self._optional.get("reasoning_effort") == "none":
            return None
        self._optional["reasoning_effort"] = "none"
        return RequestFix(Message("takes tools here only with thinking off"), tell=self._endpoint.effort != "off")

    def _learn_replay(self, rule: Replay) -> RequestFix | None:
        if self._learned_replay == rule:
            return None
        self._learned_replay = rule
        return RequestFix(f"{rule} wants its reasoning back")

    def _replay(self, request: Request) -> Replay:
        if self._learned_replay is None:
            # A reply records what had been learned, so that a resumed session is not refused again.
            last = next((each.extra for each in reversed(request.messages) if each.role == "assistant"), {})
            if last.get("platform") == self._endpoint.platform:
                self._learned_replay = last.get("replay")
        return self._learned_replay or self._series.replay

    def _reshaped(self, messages: list[Json]) -> list[Json]:
        if self._endpoint.tools and not self._reshaping:
            return messages
        shaped: Iterable[Json] = without_system(messages) if self._reshaping >= 2 else messages
        if self._reshaping >= 3 or not self._endpoint.tools:
            shaped = without_tools(shaped)
        return alternating(shaped)

    def _picture(self, image: Image) -> Json:
        if url := self._pictures.url(image):
            return {"type": "image_url", "image_url": {"url": url}}
        return {"type": "text", "text": self._pictures.why_not_sent(image)}
