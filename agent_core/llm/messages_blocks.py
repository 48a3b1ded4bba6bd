"""Jace's conversation as content blocks of Anthropic's Messages API, with the thinking that may go back.

Claude refuses a thinking block that was changed, that another model wrote, or whose conversation has changed before it.
So each reply stores a checksum of all that, and its thinking goes back only while the checksum still matches.
That one rule covers compression, masked secrets, a new system prompt and a switch of model.
"""

from collections.abc import Container, Iterable, Sequence
from typing import Any
from zlib import crc32

from msgspec import Struct

from jace.agent_core.events.data import encode, parse_json
from jace.agent_core.events.messages import Image, Message, Reply, ToolCall
from jace.agent_core.llm.chat_messages import Json, wire_id, wire_name
from jace.agent_core.llm.provider_spec import ProviderSpec
from jace.agent_core.llm.wire import EncodedImages

THINKING = ("thinking", "redacted_thinking")


def checksum(value: Any, before: int = 0) -> int:
    """A checksum of the model, the tools, the system prompt and these messages."""
    return crc32(encode(value), before)


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


class Conversation(Struct):
    messages: list[Json]
    checksum: int
    """The checksum of the model, the tools, the system prompt and these messages."""
    replayed: list[int]
    """The checksums of the replies whose thinking is in it."""


class BlockTranslator(Struct, frozen=True):
    series: ProviderSpec
    pictures: EncodedImages
    tools: bool
    """Whether the request offers tools. Without any, servers refuse past calls, so those go as text."""
    replays: bool
    needs_thinking: bool
    """Whether the server wants thinking on every past reply, and checks no signature."""
    refused: Container[int]
    """The checksums of the replies whose thinking the server would not take back."""

    def conversation(self, messages: Iterable[Message], start: int) -> Conversation:
        """The messages as blocks. `start` is the checksum of what precedes the messages."""
        done = Conversation([], start, [])
        for message in messages:
            role = "assistant" if message.role == "assistant" else "user"
            content = self._assistant(message, done) if role == "assistant" else self._user(message)
            done.checksum = checksum([role, content], done.checksum)
            if done.messages and done.messages[-1]["role"] == role:
                done.messages[-1]["content"] += content
            else:
                done.messages.append({"role": role, "content": content})
        return done

    def stored(self, reply: Reply, layout: Sequence[Json], before: int) -> Json:
        """What a reply keeps in order to send its thinking back.

        `layout` is its blocks up to the last thinking. A text block there holds only its length, a call only its type.
        """
        head, _ = self._laid_out(reply, layout)
        return {"layout": list(layout), "checksum": checksum([reply.reasoning, head], before)}

    def _assistant(self, message: Message, done: Conversation) -> list[Json]:
        stored = message.extra.get("thinking")
        if self.replays and stored and stored["checksum"] not in self.refused:
            head, rest = self._laid_out(message, stored["layout"])
            if checksum([message.reasoning, head], done.checksum) == stored["checksum"]:
                done.replayed.append(stored["checksum"])
                return head + (rest or [text_block("(no reply)")])
        _, rest = self._laid_out(message, ())
        # Kimi takes empty thinking for none.
        unsigned = {"type": "thinking", "thinking": message.reasoning or " ", "signature": ""}
        return ([unsigned] if self.needs_thinking else []) + (rest or [text_block("(no reply)")])

    def _laid_out(self, reply: Reply | Message, layout: Sequence[Json]) -> tuple[list[Json], list[Json]]:
        """The blocks up to the last thinking in the order that they came, and the text and calls after it."""
        text, calls = reply.text, [self._call(call) for call in reply.tool_calls]
        head: list[Json] = []
        for block in layout:
            if block["type"] == "text":
                head += _said(text[: block["length"]])
                text = text[block["length"] :]
            elif block["type"] == "tool_use":
                head += calls[:1]
                calls = calls[1:]
            else:
                head.append(block)
        return head, _said(text) + calls

    def _call(self, call: ToolCall) -> Json:
        if not self.tools:
            return text_block(f"[Called {call.name} with {call.arguments}]")
        try:
            arguments = parse_json(call.arguments)
        except ValueError:
            arguments = {}
        call_id = wire_id(call.id, self.series)
        return {"type": "tool_use", "id": call_id, "name": wire_name(call.name), "input": arguments}

    def _user(self, message: Message) -> list[Json]:
        content = [*_said(message.text), *map(self._picture, message.images)] or [text_block("(empty)")]
        if message.role == "user":
            return content
        if not self.tools:
            return [text_block("[Tool result]"), *content]
        # Some servers read a result only as a string.
        result = content if message.images else content[0]["text"]
        return [{"type": "tool_result", "tool_use_id": wire_id(message.call_id, self.series), "content": result}]

    def _picture(self, image: Image) -> Json:
        if data := self.pictures.base64(image):
            return {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": data}}
        return text_block(self.pictures.why_not_sent(image))


def _said(text: str) -> list[Json]:
    """A text block, unless it is only white space, which the API refuses."""
    return [text_block(text)] if text and not text.isspace() else []
