"""Jace's messages in the Chat Completions format, also for local servers whose template takes only some orders."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any

from msgspec import Struct

from jace.agent_core.events.messages import Image, Message, ToolCall, ToolSchema
from jace.agent_core.llm.fragments import whole_characters
from jace.agent_core.llm.provider_spec import ProviderSpec, Replay
from jace.agent_core.llm.schemas import portable

Json = dict[str, Any]

_FOREIGN_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_READABLE_DETAILS = {"reasoning.text": "text", "reasoning.summary": "summary"}
CACHE_MARK = {"cache_control": {"type": "ephemeral"}}


@lru_cache(maxsize=8192)
def _legal(text: str, pattern: str, limit: int) -> str:
    if re.fullmatch(pattern, text):
        return text
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:10]
    return f"{re.sub('[^A-Za-z0-9_-]', '_', text)[: limit - 11]}_{digest}"


def wire_name(name: str) -> str:
    return _legal(name, "[A-Za-z0-9_-]{1,64}", 64)


def wire_id(call_id: str, series: ProviderSpec) -> str:
    return _legal(call_id, series.call_ids, 40)


def own_names(tools: Iterable[ToolSchema]) -> dict[str, str]:
    return {wire_name(tool.name): tool.name for tool in tools}


def tool_of(tool: ToolSchema, series: ProviderSpec) -> Json:
    tool = portable(tool, series.unions)
    return {"name": wire_name(tool.name), "description": tool.description, "parameters": tool.parameters}


def joined(details: Iterable[Json]) -> list[Json]:
    """Join each streamed block of OpenRouter's `reasoning_details`, since its signature covers the whole block."""
    blocks: list[Json] = []
    for detail in details:
        last, field = blocks[-1] if blocks else {}, _READABLE_DETAILS.get(str(detail.get("type")))
        same = all(last.get(name) == detail.get(name) for name in ("type", "index"))
        signatures = {str(each["signature"]) for each in (last, detail) if each.get("signature")}
        if field and same and len(signatures) < 2:
            text = f"{last.get(field) or ''}{detail.get(field) or ''}"
            blocks[-1] = {**last, **{name: value for name, value in detail.items() if value}, field: text}
        else:
            blocks.append(detail)
    return [
        {name: whole_characters(value) if type(value) is str else value for name, value in each.items()}
        for each in blocks
    ]


def cache_marked(message: Json) -> Json:
    """The message with a mark on its last part, which has the provider cache the request up to there."""
    if not (content := message.get("content")):
        return message
    *parts, last = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return {**message, "content": [*parts, {**last, **CACHE_MARK}]}


class MessageTranslator(Struct):
    """Turns requests' messages into the wire's form. Of one that extends the last, it does only the new ones."""

    series: ProviderSpec
    replay: Replay
    signed_calls: bool
    picture: Callable[[Image], Json]
    think_tags: bool = False
    """Whether reasoning that came in a `<think>` block goes back in one."""
    _last: tuple[tuple[Message, ...], list[Json]] = ((), [])
    _echoes: bool = False
    """Whether a reply so far has shown that the server wants all reasoning back."""

    def of(self, messages: tuple[Message, ...]) -> list[Json]:
        before, translated = self._last
        if not before or messages[: len(before)] != before:
            before, translated, self._echoes = (), [], False
        new = messages[len(before) :]
        translated = [*translated, *self._each(new)]
        # Whether an image can be sent may change.
        self._last = ((), []) if any(message.images for message in new) else (messages, translated)
        return translated

    def _each(self, messages: Iterable[Message]) -> Iterator[Json]:
        shown: list[Image] = []
        for message in messages:
            if shown and message.role != "tool":
                yield self._user("The images from those tool results:", shown)
                shown = []
            if message.role == "tool":
                # Only a user message may hold images, and none may stand between the results of one batch.
                shown += message.images
                yield {"role": "tool", "tool_call_id": self._id(message.call_id), "content": message.text or "(empty)"}
            elif message.role == "user":
                yield self._user(message.text, message.images)
            else:
                if message.series == self.series.name and message.extra.get("reasoning_content"):
                    self._echoes = self.replay == "echo"
                yield self._assistant(message, "always" if self._echoes else self.replay)
        if shown:
            yield self._user("The images from those tool results:", shown)

    def _id(self, call_id: str) -> str:
        return wire_id(call_id, self.series)

    def _user(self, text: str, images: Iterable[Image]) -> Json:
        said = bool(text) and not text.isspace()
        if parts := [self.picture(image) for image in images]:
            return {"role": "user", "content": [{"type": "text", "text": text}, *parts] if said else parts}
        return {"role": "user", "content": text if said else "(empty)"}

    def _assistant(self, message: Message, replay: Replay) -> Json:
        own = message.series == self.series.name
        entry: Json = {"role": "assistant"}
        if message.text and not message.text.isspace():
            entry["content"] = message.text
        elif not message.tool_calls:
            entry["content"] = "(no reply)"
        if replay == "always":
            entry["reasoning_content"] = message.reasoning
        elif replay == "own" and own and message.reasoning:
            entry[self.series.reasoning_field] = message.reasoning
        elif replay == "echo" and own and message.reasoning and "reasoning_details" not in message.extra:
            if message.extra.get("reasoning"):
                entry["reasoning"] = message.reasoning
            elif self.think_tags:
                entry["content"] = f"<think>{message.reasoning}</think>\n\n{message.text}"
        if own and "reasoning_details" in message.extra:
            entry["reasoning_details"] = joined(message.extra["reasoning_details"])
        if message.tool_calls:
            calls = entry["tool_calls"] = [self._call(call, own) for call in message.tool_calls]
            if self.signed_calls:
                calls[0].setdefault("extra_content", _FOREIGN_SIGNATURE)
        return entry

    def _call(self, call: ToolCall, own: bool) -> Json:
        function = {"name": wire_name(call.name), "arguments": call.arguments}
        return {"id": self._id(call.id), "type": "function", "function": function, **(call.extra if own else {})}


def alternating(messages: Iterable[Json]) -> list[Json]:
    """Make user and assistant take turns. As in Mistral's templates, calls and results count for neither."""
    shaped: list[Json] = []
    for message in messages:
        role, last = message["role"], shaped[-1]["role"] if shaped else "system"
        if role == last and role in ("user", "assistant"):
            shaped[-1] = {**message, "content": _joined(shaped[-1].get("content"), message.get("content"))}
            continue
        if (last, role) in (("tool", "user"), ("system", "assistant")):
            shaped.append({"role": "assistant" if role == "user" else "user", "content": "(continue)"})
        shaped.append(message)
    return shaped


def without_system(messages: Iterable[Json]) -> Iterator[Json]:
    return ({**message, "role": "user"} if message["role"] == "system" else message for message in messages)


def without_tools(messages: Iterable[Json]) -> Iterator[Json]:
    """Rewrite calls and results as plain text."""
    for message in messages:
        if message["role"] == "tool":
            yield {"role": "user", "content": f"[Tool result]\n{message['content']}"}
        elif calls := [call["function"] for call in message.get("tool_calls", ())]:
            told = "\n".join(f"[Called {call['name']} with {call['arguments']}]" for call in calls)
            rest = {name: value for name, value in message.items() if name != "tool_calls"}
            yield {**rest, "content": _joined(message.get("content"), told)}
        else:
            yield message


def _joined(*contents: Any) -> Any:
    given = [content for content in contents if content]
    if all(isinstance(content, str) for content in given):
        return "\n\n".join(given)
    return [part for each in given for part in ([{"type": "text", "text": each}] if isinstance(each, str) else each)]
