"""The adapter for OpenAI's Responses API. The server stores nothing: each request carries the whole conversation."""

import hashlib
from collections.abc import Iterator

from jace.agent_core.events import Emit
from jace.agent_core.events.data import encode
from jace.agent_core.events.messages import Image, Message, Request
from jace.agent_core.llm.chat_messages import Json, own_names, tool_of, wire_id, wire_name
from jace.agent_core.llm.failures import Failure
from jace.agent_core.llm.responses_reader import ResponsesReader
from jace.agent_core.llm.thinking import nearest
from jace.agent_core.llm.wire import RequestFix, Wire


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
        """Only the model that encrypted its reasoning can read it."""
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
        return {"type": "input_text", "text": self._pictures.excuse(image)}
