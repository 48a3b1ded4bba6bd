"""What the scripted model server can be told to answer."""

import itertools
import json
import threading
from dataclasses import dataclass, field

_ids = itertools.count(1)


@dataclass
class Call:
    name: str
    arguments: str
    id: str | None = None

    def wire(self):
        call_id = f"call_{next(_ids)}" if self.id is None else self.id
        return {"id": call_id, "type": "function", "function": {"name": self.name, "arguments": self.arguments}}


def call(tool, /, *, raw=None, id=None, **arguments):
    """A tool call. `raw` gives its arguments as text, which need not be JSON."""
    return Call(tool, json.dumps(arguments, ensure_ascii=False) if raw is None else raw, id)


def chunk(finish=None, **delta):
    """One streamed event."""
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def tokens_in(raw):
    return len(raw) // 4


@dataclass
class Say:
    """A well-formed reply."""

    text: str = ""
    reasoning: str = ""
    calls: list = field(default_factory=list)
    finish: str | None = None
    usage: object = ...
    """A usage object as on the wire, or None to report none. By default it follows from the sizes."""
    delay: float = 0
    """Seconds between chunks."""
    hold: threading.Event | None = None
    """Waited for after the text, before the calls and the finish."""
    piece: int = 0
    """Characters in a chunk. By default 8, or more where that would make over 200 chunks."""

    def _finish(self):
        return self.finish or ("tool_calls" if self.calls else "stop")

    def _usage(self, request):
        if self.usage is not ...:
            return self.usage
        written = self.text + self.reasoning + "".join(each.arguments for each in self.calls)
        read, wrote = tokens_in(request), len(written) // 4 + 1
        return {"prompt_tokens": read, "completion_tokens": wrote, "total_tokens": read + wrote}

    def pieces(self, text):
        size = self.piece or max(8, len(text) // 200)
        return [text[start : start + size] for start in range(0, len(text), size)]

    def streamed(self, request):
        chunks = [chunk(role="assistant", content="")]
        chunks += [chunk(reasoning_content=piece) for piece in self.pieces(self.reasoning)]
        chunks += [chunk(content=piece) for piece in self.pieces(self.text)]
        if self.hold:
            chunks.append(self.hold)
        for index, each in enumerate(self.calls):
            opening = {**each.wire(), "index": index, "function": {"name": each.name, "arguments": ""}}
            chunks.append(chunk(tool_calls=[opening]))
            for piece in self.pieces(each.arguments):
                chunks.append(chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}]))
        chunks.append(chunk(self._finish()))
        if usage := self._usage(request):
            chunks.append({"choices": [], "usage": usage})
        return Raw(chunks, delay=self.delay)

    def whole(self, request):
        message = {"role": "assistant", "content": self.text or None}
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        if self.calls:
            message["tool_calls"] = [each.wire() for each in self.calls]
        choice = {"index": 0, "message": message, "finish_reason": self._finish()}
        return {"choices": [choice], "usage": self._usage(request)}


@dataclass
class Fail:
    """A response that is not a stream. A str body becomes an error's message; bytes go as they are."""

    status: int
    body: object = "The scripted server failed."
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    """A stream of exactly these: a dict or str is an event's data, bytes go as they are, an Event is waited for."""

    chunks: list
    done: bool = True
    """End with `[DONE]`."""
    cut: bool = False
    """Drop the connection after the chunks."""
    delay: float = 0
    content_type: str = "text/event-stream"
