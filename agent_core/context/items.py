"""The single things that fill a window, each with its share of the number that the gauge shows."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from jace.agent_core.context.history import History, category, from_jace
from jace.agent_core.context.size import size
from jace.agent_core.events.data import encode
from jace.agent_core.events.messages import Message, ToolCall
from jace.agent_core.llm.tokens import estimate, estimate_message
from jace.agent_core.text import one_line

_OPENING, _CLOSING = from_jace("\0").split("\0")


@dataclass(frozen=True)
class Item:
    id: str
    """A message's sequence number, a tool's name, or `s1` for the first section of the system prompt."""
    category: str
    label: str
    text: str
    tokens: int
    message: Message | None = None
    pinned: bool = False


def scale(history: History) -> float:
    """What the gauge counts for each estimated token."""
    return size(history).used / max(1, history.sizes.total())


def items(history: History) -> list[Item]:
    """What fills the window, largest first. A pin whose message was compacted is only in `pinned`."""
    factor = scale(history)
    return sorted([*_of_prompt(history, factor), *_of_messages(history, factor)], key=lambda item: -item.tokens)


def _of_prompt(history: History, factor: float) -> Iterator[Item]:
    request = history.request()
    for number, section in enumerate(filter(None, re.split(r"\n\n(?=#+ )", request.system)), 1):
        heading = one_line(section.partition("\n")[0].lstrip("# "))
        yield Item(f"s{number}", "system", heading, section, round(estimate(section) * factor))
    for tool in request.tools:
        text = f"{tool.description}\n\n{json.dumps(tool.parameters, indent=2, ensure_ascii=False)}"
        yield Item(
            tool.name, "tools", one_line(tool.description), text, round(estimate(encode(tool).decode()) * factor)
        )


def _of_messages(history: History, factor: float) -> Iterator[Item]:
    calls = {call.id: call for message in history.messages for call in message.tool_calls}
    pins = dict(history.record.pinned)
    # A call that is still running has a place for its result, which is no item yet.
    for message in filter(lambda message: message.seq, history.messages):
        tokens, pinned = round(estimate_message(message) * factor), pins.pop(message.seq, None) is not None
        label = _label(message, calls.get(message.call_id))
        yield Item(str(message.seq), category(message), label, _text(message), tokens, message, pinned)
    for seq, text in pins.items():
        yield Item(str(seq), "pinned", one_line(text), text, round(estimate(text) * factor), pinned=True)


def _label(message: Message, answers: ToolCall | None) -> str:
    if answers:
        return _call(answers)
    text = message.text.removeprefix(_OPENING).removesuffix(_CLOSING) if message.injected else message.text
    return one_line(text) or one_line(", ".join(map(_call, message.tool_calls))) or "(no text)"


def _call(call: ToolCall) -> str:
    first = next(iter(json.loads(call.arguments).values()), "")
    return one_line(f"{call.name} {first}")


def _text(message: Message) -> str:
    parts = (
        f"(Thinking) {message.reasoning}" if message.reasoning else "",
        message.text,
        *(f"{call.name} {call.arguments}" for call in message.tool_calls),
        *(f"(Image {image.source or image.blob})" for image in message.images),
    )
    return "\n\n".join(filter(None, parts))
