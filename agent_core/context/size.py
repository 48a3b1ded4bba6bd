"""How much of the window a conversation fills, with what, and the counts at which Jace warns, compresses and stops."""

import json
import re
from collections.abc import Iterator
from typing import Self

from msgspec import Struct

from jace.agent_core.context.history import History, category, from_jace
from jace.agent_core.events import ContextMeasured
from jace.agent_core.events.data import encode
from jace.agent_core.events.messages import Message, ToolCall
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.llm.tokens import estimate, estimate_message
from jace.agent_core.settings.core_tables import Context
from jace.agent_core.text import one_line
from jace.agent_core.text.language import tr

CATEGORIES = ("system", "injected", "tools", "user", "assistant", "results")
# No tokenizer is further from the estimate than this. A lower count is of a history that the server cut short.
_LOWEST, _HIGHEST = 0.5, 3.0
_OPENING, _CLOSING = from_jace("\0").split("\0")


class Thresholds(Struct, frozen=True):
    window: int
    limit: int
    """The effective window."""
    warn_at: int
    compact_at: int
    stop_at: int
    recent: int
    summary: int
    instructions: int

    @classmethod
    def of(cls, window: int, settings: Context, max_output: int | None = None) -> Self:
        scale = min(1.0, window / settings.large_window)
        limit = window - min(settings.output_reserve, max_output or window, window // 8)
        stop_at = max(limit - round(settings.stop_margin * scale), limit // 2)
        compact_at = min(max(limit - round(settings.compact_margin * scale), limit // 4), stop_at)
        return cls(
            window=window,
            limit=limit,
            warn_at=max(compact_at - round(settings.warning_margin * scale), compact_at // 2),
            compact_at=compact_at,
            stop_at=stop_at,
            recent=min(settings.keep_recent, compact_at // 6),
            summary=min(settings.summary_tokens, window // 14),
            instructions=int(window * settings.instruction_share),
        )


class Size(Struct, frozen=True):
    used: int
    scale: float
    """Real tokens for each estimated one."""
    reported: bool


def size(history: History) -> Size:
    """The server's count for the last request, plus a corrected estimate of what came since."""
    total, count = history.sizes.total(), history.count
    if count is None:
        return Size(total, 1.0, reported=False)
    since = sum(map(estimate_message, history.messages[count.messages :]))
    scale = count.tokens / max(1, total - since)
    if scale < _LOWEST and count.tokens < _LOWEST * (total - since - _reasoning(history)):
        return Size(total, 1.0, reported=False)
    scale = min(max(scale, _LOWEST), _HIGHEST)
    return Size(count.tokens + round(since * max(scale, 1.0)), scale, count.reported)


def prompt_size(history: History) -> int:
    """The system prompt and the tools, which no compression makes smaller."""
    return round((history.sizes["system"] + history.sizes["tools"]) * size(history).scale)


def _reasoning(history: History) -> int:
    """The tokens of past reasoning. Most providers are not sent it, so their counts leave it out."""
    return sum([len(message.reasoning) for message in history.messages]) // 2


def marks_for(endpoint: Endpoint | None, settings: Context) -> Thresholds | None:
    if endpoint is None or not endpoint.context_window:
        return None
    return Thresholds.of(endpoint.context_window, settings, endpoint.output_cap or endpoint.max_output)


def measure(history: History, endpoint: Endpoint | None, settings: Context) -> ContextMeasured:
    now, marks = size(history), marks_for(endpoint, settings)
    total = max(1, history.sizes.total())
    parts = {name: history.sizes[name] * now.used // total for name in CATEGORIES}
    parts[max(parts, key=parts.__getitem__)] += now.used - sum(parts.values())
    return ContextMeasured(
        used=now.used,
        estimated=not now.reported,
        parts=parts,
        window=marks.window if marks else None,
        limit=marks.limit if marks else None,
        warn_at=marks.warn_at if marks else None,
        compact_at=marks.compact_at if marks else None,
        stop_at=marks.stop_at if marks else None,
    )


class Item(Struct, frozen=True):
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
    return one_line(text) or one_line(", ".join(map(_call, message.tool_calls))) or tr("(no text)")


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
