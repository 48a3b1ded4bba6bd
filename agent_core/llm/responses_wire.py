"""The adapter for OpenAI's Responses API. The server stores nothing: each request carries the whole conversation."""

import hashlib
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from jace.agent_core.events import Emit
from jace.agent_core.events.data import encode
from jace.agent_core.events.messages import Image, Message, Request
from jace.agent_core.llm.chat_messages import Json, own_names, tool_of, wire_id, wire_name
from jace.agent_core.llm.chat_reader import ChatReader
from jace.agent_core.llm.failures import Failure
from jace.agent_core.llm.thinking import nearest
from jace.agent_core.llm.wire import RequestFix, Wire

_DELTAS = {
    "output_text.delta": "content",
    "refusal.delta": "content",
    "reasoning_summary_text.delta": "reasoning",
    "reasoning_text.delta": "reasoning",
}
_REPLAYED = ("type", "id", "summary", "content", "encrypted_content")


class ResponsesReader(ChatReader):
    @cached_property
    def _streamed(self) -> set[int]:
        """The positions of the output items whose text has been read."""
        return set()

    def _event(self, event: Json) -> None:
        kind, at = str(event.get("type", "")).removeprefix("response."), event.get("output_index", 0)
        if kind in _DELTAS:
            self._streamed.add(at)
            self._delta({_DELTAS[kind]: event["delta"]}, whole=False)
        elif kind == "function_call_arguments.delta":
            self._streamed.add(at)
            self._call(at, {}, event["delta"])
        elif kind == "reasoning_summary_part.added" and event.get("summary_index"):
            self._show("\n\n", "")
        elif kind == "output_item.added" and event["item"]["type"] == "function_call":
            self._call(at, event["item"], "")
        elif kind == "output_item.done":
            self._item(at, event["item"])
        elif kind in ("completed", "incomplete", "failed"):
            self._end(event["response"])
        elif "output" in event:
            self._end(event)
        elif kind == "error" or event.get("error"):
            raise Failure(event)

    def _call(self, at: int, item: Json, arguments: str) -> None:
        self._called = True
        function = {"name": item.get("name"), "arguments": arguments}
        self._delta({"tool_calls": [{"index": at, "id": item.get("call_id"), "function": function}]}, whole=False)

    def _item(self, at: int, item: Json) -> None:
        """Read one output item. It may come twice: when it is done, and in the whole response."""
        if item["type"] == "reasoning" and (item.get("encrypted_content") or item.get("content")):
            kept = self._extra.setdefault("reasoning_items", [])
            if all(other.get("id") != item.get("id") for other in kept):
                kept.append({name: item[name] for name in _REPLAYED if item.get(name) is not None})
        if item.get("phase"):
            self._extra["phase"] = item["phase"]
        if at in self._streamed:
            return
        self._streamed.add(at)
        if item["type"] == "function_call":
            self._call(at, item, item["arguments"])
        elif item["type"] == "reasoning":
            self._show("\n\n".join(_texts(item.get("summary") or item.get("content"))), "")
        elif item["type"] == "message":
            self._delta({"content": "".join(_texts(item["content"]))}, whole=False)

    def _end(self, response: Json) -> None:
        self._count(response.get("usage") or {})
        if response.get("error") or response.get("status") in ("failed", "cancelled"):
            raise Failure(response.get("error") or "the response failed")
        for at, item in enumerate(response.get("output") or ()):
            self._item(at, item)
        reason = (response.get("incomplete_details") or {}).get("reason")
        cut_short = reason and reason != "content_filter" and "malformed_function_call" not in reason.lower()
        self._finished_by("length" if cut_short else (reason or "stop").lower())


def _texts(parts: Any) -> list[str]:
    return [part.get("text") or part.get("refusal") or "" for part in parts or ()]


class ResponsesWire(Wire):
    path = "/responses"

    _replays = True

    def _fields(self) -> Json:
        endpoint = self._endpoint
        reasoning = {"summary": "auto"}
        if endpoint.effort != "auto":
            reasoning["effort"] = endpoint.thinking.get("reasoning_effort") or nearest(endpoint.effort)
        extra = {name: value for name, value in endpoint.extra.items() if name != "reasoning_effort"}
        stateless = {"store": False, "include": ["reasoning.encrypted_content"]}
        return {**stateless, "reasoning": reasoning, "prompt_cache_key": "", **extra}

    def encode(self, request: Request) -> bytes:
        body: Json = {"model": self._endpoint.model, **self._optional, "stream": self._stream}
        if body.get("prompt_cache_key") == "":
            # Requests that begin alike get one key, also in a fork or after a restart, and so reach the same cache.
            body["prompt_cache_key"] = hashlib.sha256(request.system.encode(errors="replace")).hexdigest()[:32]
        if cap := request.cap_under(self._endpoint.output_cap):
            body["max_output_tokens"] = max(cap, 16)  # The API refuses a lower one.
        if request.system.strip():
            body["instructions"] = request.system
        if request.tools and self._endpoint.tools:
            # Strict is the default here, and it would make every optional argument required.
            body["tools"] = [
                {"type": "function", **tool_of(tool, self._series), "strict": False} for tool in request.tools
            ]
        self._pictures.load(request)
        body["input"] = [item for message in request.messages for item in self._items(message)]
        return encode(body)

    def reader(self, request: Request, emit: Emit) -> ResponsesReader:
        return ResponsesReader(self._endpoint, own_names(request.tools), {"author": self._author}, emit)

    def adapt(self, failure: Failure) -> RequestFix | None:
        text = failure.text.lower()
        reasoning = self._optional.get("reasoning", {})
        if "summar" in text and "summary" in reasoning:
            self._optional["reasoning"] = {name: value for name, value in reasoning.items() if name != "summary"}
            return RequestFix("shows no summaries of its reasoning")
        if "encrypted content is not supported" in text and self._optional.pop("include", None):
            return RequestFix("has no reasoning to keep")
        if self._replays and ("encrypted" in text or "'rs_" in text):
            self._replays = False
            return RequestFix("cannot read its earlier reasoning")
        if failure.fields.get("param") == "reasoning.effort":
            failure = Failure(f"unsupported reasoning: {text}")
        return super().adapt(failure)

    @property
    def _author(self) -> str:
        """Names the model whose encrypted reasoning this is, since no other can read it."""
        return f"{self._endpoint.platform}/{self._endpoint.model}"

    def _items(self, message: Message) -> Iterator[Json]:
        if message.role == "user":
            yield {"type": "message", "role": "user", "content": self._content(message)}
        elif message.role == "tool":
            call_id = wire_id(message.call_id, self._series)
            yield {"type": "function_call_output", "call_id": call_id, "output": self._content(message)}
        else:
            own = message.extra if message.extra.get("author") == self._author else {}
            if self._replays:
                yield from own.get("reasoning_items", ())
            if message.text.strip() or not message.tool_calls:
                phase = {"phase": own["phase"]} if "phase" in own else {}
                text = message.text if message.text.strip() else "(no reply)"
                yield {"type": "message", "role": "assistant", "content": text, **phase}
            for call in message.tool_calls:
                call_id, name = wire_id(call.id, self._series), wire_name(call.name)
                yield {"type": "function_call", "call_id": call_id, "name": name, "arguments": call.arguments}

    def _content(self, message: Message) -> str | list[Json]:
        said = bool(message.text) and not message.text.isspace()
        if not message.images:
            return message.text if said else "(empty)"
        return [*([{"type": "input_text", "text": message.text}] if said else []), *map(self._picture, message.images)]

    def _picture(self, image: Image) -> Json:
        if url := self._pictures.url(image):
            return {"type": "input_image", "image_url": url, "detail": "auto"}
        return {"type": "input_text", "text": self._pictures.why_not_sent(image)}
