"""The Chat Completions adapter: builds requests, and learns what one server will not take."""

import base64
import re
from collections.abc import Callable
from typing import Any

from jace.agent_core.bus import Emit
from jace.agent_core.data import encode
from jace.agent_core.errors import JaceError
from jace.agent_core.llm.chat_messages import Json, Translation, wire_name
from jace.agent_core.llm.chat_reader import ChatReader
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.llm.failures import Failure
from jace.agent_core.llm.providers import GENERIC, SERIES
from jace.agent_core.llm.series import Replay
from jace.agent_core.messages import Image, Request

_WANTS_REASONING = re.compile(r"reasoning_content.*(?:passed back|missing|required)|missing.*reasoning_content")
_UNWANTED = re.compile(
    r"not (?:\w+ )?(?:support|allow|permit|implement|available|accept)|n't support|unsupported|unknown|unrecogni[sz]ed"
    r"|unexpected|extra|invalid|cannot|disabled|false|不支持"
)


class ChatWire:
    path = "/chat/completions"

    def __init__(self, endpoint: Endpoint, blobs: Callable[[str], bytes], stream: bool) -> None:
        self._endpoint = endpoint
        self._series = SERIES.get(endpoint.series, GENERIC)
        self._blobs = blobs
        self._optional: dict[str, Any] = dict(endpoint.extra)
        if stream:
            self._optional = {"stream_options": {"include_usage": True}, **self._optional}
        self._stream = stream
        self._learned_replay: Replay | None = None
        self._signed_calls = self._series.signed_calls
        self._vision = endpoint.vision is not False
        self._pictures: dict[Image, Json] = {}

    def encode(self, request: Request) -> bytes:
        body: Json = {"model": self._endpoint.model, **self._optional, "stream": self._stream}
        if not self._stream:
            body.pop("stream_options", None)
        if not (self._stream and request.tools):
            body.pop("tool_stream", None)
        if self._endpoint.output_cap:
            body[self._series.output_field] = self._endpoint.output_cap
        if request.tools:
            body["tools"] = [
                {
                    "type": "function",
                    "function": {
                        "name": wire_name(tool.name),
                        "description": tool.description,
                        "parameters": tool.parameters,
                    },
                }
                for tool in request.tools
            ]
        self._pictures = {
            image: self._pictures.get(image) or self._picture(image)
            for message in request.messages
            for image in message.images
        }
        translation = Translation(self._series, self._replay(request), self._signed_calls, self._pictures.__getitem__)
        system = [{"role": "system", "content": request.system}] if request.system.strip() else []
        body["messages"] = [*system, *translation.of(request.messages)]
        return encode(body)

    def reader(self, request: Request, emit: Emit) -> ChatReader:
        names = {wire_name(tool.name): tool.name for tool in request.tools}
        extra = {"replay": self._learned_replay, "platform": self._endpoint.platform} if self._learned_replay else {}
        return ChatReader(self._endpoint, names, extra, emit)

    def adapt(self, failure: Failure) -> str:
        text = failure.text.lower()
        if _WANTS_REASONING.search(text):
            return self._learn_replay("always")
        if "thought_signature" in text and not self._signed_calls:
            self._signed_calls = True
            return "signing tool calls"
        if "function tools with reasoning_effort" in text and "reasoning_effort" not in self._optional:
            self._optional["reasoning_effort"] = "none"
            return "turning reasoning off"
        if not _UNWANTED.search(text):
            return ""
        if "reasoning_content" in text:
            return self._learn_replay("never")
        words = set(re.findall("[a-z_]+", text))
        if "include_usage" in words:
            words.add("stream_options")
        if refused := sorted(words & self._optional.keys() - {"reasoning_effort"}):
            self._optional = {name: value for name, value in self._optional.items() if name not in refused}
            return f"leaving out {', '.join(refused)}"
        if self._stream and words & {"stream", "streaming"}:
            self._stream = False
            return "not streaming"
        return ""

    def _learn_replay(self, rule: Replay) -> str:
        if self._learned_replay == rule:
            return ""
        self._learned_replay = rule
        return f"{rule} sending reasoning back"

    def _replay(self, request: Request) -> Replay:
        if self._learned_replay is None:
            # A reply records what had been learned, so that a resumed session is not refused again.
            last = next((each.extra for each in reversed(request.messages) if each.role == "assistant"), {})
            if last.get("platform") == self._endpoint.platform:
                self._learned_replay = last.get("replay")
        return self._learned_replay or self._series.replay

    def _picture(self, image: Image) -> Json:
        label = image.source or image.blob
        if not self._vision:
            return {"type": "text", "text": f"[Image {label} is left out: this model cannot see images.]"}
        try:
            data = base64.b64encode(self._blobs(image.blob)).decode()
        except (OSError, JaceError):
            return {"type": "text", "text": f"[Image {label} is no longer on disk.]"}
        url = data if self._series.bare_images else f"data:{image.media_type};base64,{data}"
        return {"type": "image_url", "image_url": {"url": url}}
