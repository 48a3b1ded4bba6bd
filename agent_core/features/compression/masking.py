"""Replaces messages by smaller stand-ins, with no model call."""

import json
from collections.abc import Container, Iterable, Sequence
from typing import Any, Literal

from jace.agent_core.context.history import History, replaced
from jace.agent_core.context.size import size
from jace.agent_core.events.context import Masked, Replacement
from jace.agent_core.events.messages import Message
from jace.agent_core.llm.tokens import estimate, estimate_message, shorten

_WORTH_MASKING = 60
"""The fewest tokens that are worth masking. A stand-in takes a third of that."""
_SMALLEST_CLIP = 40


def recall_hint(message: Message) -> str:
    return f'the recall tool rereads it: {{"id":{message.seq}}}'


def without_images(message: Message) -> Replacement:
    notes = [f"[Image {image.source or image.blob} was removed to save context.]" for image in message.images]
    return Replacement(item=message.seq, text="\n".join([message.text, *notes]))


def masked(message: Message) -> Replacement:
    """A message's stand-in: a result becomes a pointer, a reply loses reasoning and long arguments, a user's stays."""
    if message.role == "assistant":
        return Replacement(item=message.seq, arguments=_short_arguments(message, _WORTH_MASKING))
    if message.role == "tool" and estimate(message.text) > _WORTH_MASKING and not message.images:
        return Replacement(item=message.seq, text=f"[Removed to save context; {recall_hint(message)}]")
    return without_images(message) if message.images else Replacement(item=message.seq)


def dropped(message: Message) -> Replacement:
    text = "[The user removed this from the conversation.]"
    return Replacement(item=message.seq, text=text, arguments=_short_arguments(message, _WORTH_MASKING))


def clipped(message: Message, tokens: int) -> Replacement:
    text = without_images(message).text or ""
    gap = f"\n[Cut short to fit the window; {recall_hint(message)}]\n"
    share = tokens // (len(message.tool_calls) + 1)
    return Replacement(item=message.seq, text=shorten(text, share, gap), arguments=_short_arguments(message, share))


class Savings:
    """The replacements that are worth making, and the estimated tokens that they free."""

    def __init__(self, pairs: Iterable[tuple[Message, Replacement]]) -> None:
        gains = [(new, estimate_message(old) - estimate_message(replaced(old, new))) for old, new in pairs if old.seq]
        self.replacements = tuple(replacement for replacement, gain in gains if gain > 0)
        self.tokens = sum(gain for _, gain in gains if gain > 0)


def mask_old(messages: Sequence[Message], pinned: Container[int], only_images: bool = False) -> Savings:
    if only_images:
        return Savings((old, without_images(old)) for old in messages if old.images and old.seq not in pinned)
    return Savings((old, masked(old)) for old in messages if old.seq not in pinned)


def clip_largest(messages: Sequence[Message], excess: int) -> Savings:
    """Cuts the largest messages down to one size: the greatest that frees `excess` tokens."""
    sizes = [estimate_message(message) for message in messages]
    cap = max(sizes, default=0)
    while cap > _SMALLEST_CLIP and sum(size - cap for size in sizes if size > cap) < excess:
        cap = cap * 9 // 10
    large = [message for message, size in zip(messages, sizes, strict=True) if size > cap]
    return Savings((message, clipped(message, cap - 8)) for message in large)


def _short_arguments(message: Message, tokens: int) -> tuple[str, ...]:
    gap = f"[… removed; {recall_hint(message)}]"

    def short(value: Any) -> Any:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return value if estimate(text) <= max(tokens, _WORTH_MASKING) else shorten(text, tokens, gap)

    return tuple(
        json.dumps({name: short(value) for name, value in json.loads(call.arguments).items()}, ensure_ascii=False)
        if estimate(call.arguments) > tokens
        else call.arguments
        for call in message.tool_calls
    )


def left_after(history: History, freed: int) -> int:
    """The tokens in use once `freed` estimated ones have gone."""
    return round((history.sizes.total() - freed) * max(size(history).scale, 1.0))


def mask_event(history: History, savings: Savings, cause: Literal["micro", "clipped", "dropped"]) -> Masked:
    after = left_after(history, savings.tokens)
    return Masked(cause=cause, replacements=savings.replacements, before=size(history).used, after=after)
