"""Reads a Chat Completions reply, streamed or whole, however a server numbers and names its calls' fragments."""

import json
import secrets
import time
from collections.abc import Mapping
from typing import Any

from msgspec import Struct, field

from jace.agent_core.events import CallDelta, Emit, ReasoningDelta, TextDelta
from jace.agent_core.events.messages import Finish, Reply, ToolCall, Usage
from jace.agent_core.llm.chat_messages import joined
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.llm.failures import Failure
from jace.agent_core.llm.fragments import TextPieces, ThinkTags, whole_characters
from jace.agent_core.llm.provider_spec import Kind, charged_in
from jace.agent_core.text.language import Message
from jace.agent_core.text.regex import regex

_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text")
_CALL_DELTA_SECONDS = 0.1
_CALL_FINISH = regex("malformed_function_call|unexpected_tool_call|^(?:tool_calls?|tool_use|function_call)$")
_FAILED_FINISHES: dict[str, Kind] = {
    "sensitive": "filtered",
    "content_filter": "filtered",
    "safety": "filtered",
    "model_context_window_exceeded": "overflow",
    "network_error": "broken",
    "aborted": "broken",
    "abort": "broken",
    "insufficient_system_resource": "server",
    "error": "server",
}


class CallDraft(Struct):
    index: object
    id: str = ""
    name: str = ""
    parts: list[str] = field(default_factory=list)
    size: int = 0
    extra: dict[str, Any] = field(default_factory=dict)

    def complete(self) -> bool:
        if not self.parts or not self.parts[-1].rstrip().endswith("}"):
            return False
        try:
            json.loads("".join(self.parts))
        except (ValueError, RecursionError):
            return False
        return True


class CallAssembler:
    def __init__(self, names: Mapping[str, str]) -> None:
        """`names` maps the tools' names on the wire to their own."""
        self._names = names
        self._drafts: list[CallDraft] = []

    def add(self, fragment: dict[str, Any], whole: bool) -> CallDraft:
        function = fragment.get("function") or {}
        call_id, name = str(fragment.get("id") or ""), str(function.get("name") or "")
        arguments = function.get("arguments")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else json.dumps(arguments, ensure_ascii=False)
        draft = None if whole else self._continued(fragment.get("index"), call_id, name, arguments)
        if draft is None:
            draft = CallDraft(fragment.get("index"))
            self._drafts.append(draft)
        draft.id = draft.id or call_id
        if name != draft.name:
            draft.name += name
        if arguments:
            draft.parts.append(arguments)
            draft.size += len(arguments)
        if fragment.get("extra_content"):
            draft.extra["extra_content"] = fragment["extra_content"]
        return draft

    def _continued(self, index: object, call_id: str, name: str, arguments: str) -> CallDraft | None:
        """The call that a fragment belongs to, or `None` if it opens one."""
        candidates = [draft for draft in reversed(self._drafts) if index is None or draft.index == index]
        if not candidates:
            # A fragment with neither id nor name under a new index may still get them later; a bare signature will not.
            return self._drafts[-1] if self._drafts and not (call_id or name or arguments) else None
        draft = next((each for each in candidates if call_id and each.id == call_id), candidates[0])
        if name and draft.name:
            if call_id and draft.id and call_id != draft.id:
                return None
            if (name != draft.name or arguments.lstrip().startswith("{")) and draft.complete():
                return None
        return draft

    def finished(self) -> tuple[ToolCall, ...]:
        drafts = [draft for draft in self._drafts if draft.name or draft.parts]
        return tuple(
            ToolCall(
                id=whole_characters(draft.id) or f"call_{secrets.token_hex(8)}",
                name=self._names.get(draft.name, whole_characters(draft.name)),
                arguments=whole_characters("".join(draft.parts)),
                extra=draft.extra,
            )
            for draft in drafts
        )


def _number(fields: Any, *names: str) -> int:
    values = (fields.get(name) for name in names) if isinstance(fields, dict) else ()
    return next((int(value) for value in values if isinstance(value, int | float) and 0 < value < 1e12), 0)


def usage_of(fields: dict[str, Any]) -> Usage | None:
    details = fields.get("prompt_tokens_details") or fields.get("input_tokens_details")
    cached = _number(details, "cached_tokens") or _number(
        fields, "prompt_cache_hit_tokens", "cached_tokens", "cache_read_input_tokens"
    )
    written = _number(details, "cache_write_tokens") or _number(fields, "cache_creation_input_tokens")
    read = _number(fields, "prompt_tokens", "input_tokens")
    # Anthropic's own format, which some gateways pass on, counts the cache apart from the input.
    if read < cached + written or ("prompt_tokens" not in fields and "cache_read_input_tokens" in fields):
        read += cached + written
    # Gemini bills thinking, but counts it only in the total.
    output = max(_number(fields, "completion_tokens", "output_tokens"), _number(fields, "total_tokens") - read)
    hour = min(written, _number(fields.get("cache_creation"), "ephemeral_1h_input_tokens"))
    return Usage(input=read, cached=cached, cache_write=written, cache_write_hour=hour, output=output) if read else None


class ChatReader:
    def __init__(self, endpoint: Endpoint, names: Mapping[str, str], extra: dict[str, Any], emit: Emit) -> None:
        self.usage: Usage | None = None
        self.charged: float | None = None
        self.served = ""
        self._endpoint = endpoint
        self._emit = emit
        self._extra = extra
        self._text, self._reasoning, self._tags = TextPieces(), TextPieces(), ThinkTags()
        self._calls = CallAssembler(names)
        self._announced: tuple[CallDraft | None, float] = (None, 0.0)
        self._finish = ""
        self._called = False
        """Whether the server says that the model made a call."""

    @property
    def finished(self) -> bool:
        return bool(self._finish)

    def feed(self, event: Any) -> None:
        try:
            self._event(event)
        except (AttributeError, TypeError, KeyError, OverflowError):
            raise Failure(Message("it sent JSON that is not a chat completion"), kind="broken") from None

    def reply(self) -> Reply:
        calls = self._calls.finished()
        finish: Finish = "lost" if self._called and not calls else "stop"
        if "reasoning_details" in self._extra:
            self._extra["reasoning_details"] = joined(self._extra["reasoning_details"])
        return Reply(
            text=str(self._text),
            reasoning=str(self._reasoning),
            tool_calls=calls,
            finish="length" if self._finish in ("length", "max_tokens") else finish,
            model=self._endpoint.model,
            series=self._endpoint.series,
            extra=self._extra,
        )

    def _event(self, event: dict[str, Any]) -> None:
        choice = (event.get("choices") or [{}])[0]
        self.served = self.served or str(event.get("model") or "")
        if usage := event.get("usage") or choice.get("usage"):
            self._count(usage)
        if isinstance(error := event.get("error"), dict) and error.get("code") == "tool_use_failed":
            # Groq could not parse the model's call, and hands over what the model wrote.
            self._show("", error.get("failed_generation") or "")
            self._finished_by("tool_calls")
            return
        if (event.get("base_resp") or {}).get("status_code"):
            raise Failure(event)
        if "malformed_function_call" in (native := str(choice.get("native_finish_reason")).lower()):
            # OpenRouter reports Gemini's lost call as an error or a stop, and gives the true reason beside it.
            choice = {**choice, "error": None, "finish_reason": native}
        if event.get("error") or choice.get("error"):
            raise Failure(event if event.get("error") else choice)
        if not choice and (event.get("code") not in (None, 0, "0", 200) or event.get("object") == "error"):
            raise Failure(event)
        whole = "delta" not in choice and bool(choice.get("message"))
        self._delta(choice.get("message" if whole else "delta") or {}, whole)
        if finish := str(choice.get("finish_reason") or ("stop" if whole else "")).lower():
            self._finished_by(finish)

    def _count(self, usage: dict[str, Any]) -> None:
        self.usage = usage_of(usage) or self.usage
        if (charged := charged_in(usage)) is not None:
            self.charged = charged

    def _finished_by(self, finish: str) -> None:
        self._show(*self._tags.flush())
        if finish in _FAILED_FINISHES:
            raise Failure(Message("the reply ended with {finish}", finish=finish), kind=_FAILED_FINISHES[finish])
        self._called |= bool(_CALL_FINISH.search(finish))
        self._finish = self._finish or finish

    def _delta(self, delta: dict[str, Any], whole: bool) -> None:
        if len(delta) == 1 and type(content := delta.get("content")) is str:  # Nearly every delta of an answer.
            self._show(*self._tags.add(content))
            return
        if isinstance(delta.get("reasoning_content"), str):
            self._extra["reasoning_content"] = True
        reasoning = next((text for name in _REASONING_FIELDS if (text := delta.get(name)) and type(text) is str), "")
        if reasoning and not delta.get("reasoning_content") and delta.get("reasoning"):
            self._extra["reasoning"] = True
        for detail in delta.get("reasoning_details") or ():
            self._extra.setdefault("reasoning_details", []).append({**detail})
            if not reasoning:
                self._show(detail.get("text") or detail.get("summary") or "", "")
        self._show(reasoning, "")
        content = delta.get("content") or delta.get("refusal")
        if isinstance(content, list):
            content = "".join(part.get("text") or "" for part in content)
        if content:
            self._show(*self._tags.add(content))
        for fragment in delta.get("tool_calls") or ():
            self._announce(self._calls.add(fragment, whole))

    def _show(self, reasoning: str, text: str) -> None:
        if reasoning and (shown := self._reasoning.add(reasoning)):
            self._emit(ReasoningDelta(text=shown))
        if text and (shown := self._text.add(text)):
            self._emit(TextDelta(text=shown))

    def _announce(self, draft: CallDraft) -> None:
        last, when = self._announced
        now = time.monotonic()
        if draft.name and (draft is not last or now - when >= _CALL_DELTA_SECONDS):
            self._announced = (draft, now)
            self._emit(CallDelta(name=whole_characters(draft.name), characters=draft.size))
