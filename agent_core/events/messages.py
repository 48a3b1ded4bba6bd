"""The conversation in no provider's format. Wire adapters translate it."""

from typing import Any, Literal

import msgspec

from jace.agent_core.events.data import Data

Finish = Literal["stop", "length", "interrupted", "lost"]
"""Why a reply ended. With `lost`, the provider says that the model made a tool call, and none arrived."""


class Image(Data, frozen=True, kw_only=True):
    blob: str
    """The name of the file beside the session log that holds the bytes."""
    media_type: str
    source: str = ""


class ToolCall(Data, frozen=True, kw_only=True):
    id: str
    name: str
    arguments: str
    """As the model wrote them, so perhaps not JSON. In a `Message` they are always a JSON object."""
    extra: dict[str, Any] = msgspec.field(default_factory=dict)
    """Opaque provider fields that must be sent back, such as Gemini's signature."""


class ToolSchema(Data, frozen=True, kw_only=True):
    name: str
    description: str
    parameters: dict[str, Any]


class Usage(Data, frozen=True, kw_only=True):
    input: int = 0
    """Includes `cached` and `cache_write`."""
    cached: int = 0
    cache_write: int = 0
    output: int = 0
    estimated: bool = False
    """Whether Jace counted the tokens itself, because the server reported none."""
    cache_write_hour: int = 0
    """The part of `cache_write` that is kept for an hour, at a higher price."""

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            input=self.input + other.input,
            cached=self.cached + other.cached,
            cache_write=self.cache_write + other.cache_write,
            cache_write_hour=self.cache_write_hour + other.cache_write_hour,
            output=self.output + other.output,
            estimated=self.estimated or other.estimated,
        )


class Reply(Data, frozen=True, kw_only=True):
    """One answer of a model."""

    text: str = ""
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    finish: Finish = "stop"
    model: str = ""
    series: str = ""
    """The provider series that wrote it, which alone understands `extra`."""
    extra: dict[str, Any] = msgspec.field(default_factory=dict)
    """Opaque provider fields that must be sent back, such as OpenRouter's `reasoning_details`."""


class Message(Data, frozen=True, kw_only=True):
    role: Literal["user", "assistant", "tool"]
    text: str = ""
    images: tuple[Image, ...] = ()
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    series: str = ""
    extra: dict[str, Any] = msgspec.field(default_factory=dict)
    call_id: str = ""
    """For a tool result, the call that it answers."""
    injected: bool = False
    """Whether Jace wrote this user message, not the user."""
    seq: int = 0
    """The log entry that it came from."""
    blob: str = ""
    """Where the text of a large result is kept."""


class Request(Data, frozen=True, kw_only=True):
    system: str
    messages: tuple[Message, ...]
    tools: tuple[ToolSchema, ...] = ()
    output_cap: int | None = None
    """The most tokens that the reply may have, if that is fewer than the model's own cap."""

    def cap_under(self, most: int | None) -> int | None:
        return min(filter(None, (self.output_cap, most)), default=None)
