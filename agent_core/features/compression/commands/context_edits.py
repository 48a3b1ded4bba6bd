"""Pinning, unpinning and dropping an item of the context. Each is worked out first, so that its cost can be shown."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from msgspec.structs import replace

from jace.agent_core.agent import Agent
from jace.agent_core.context.size import Item, scale
from jace.agent_core.errors import JaceError
from jace.agent_core.events import Event
from jace.agent_core.events.context import Pinned
from jace.agent_core.events.messages import Message, Usage
from jace.agent_core.features.compression import masking
from jace.agent_core.features.compression.report import find
from jace.agent_core.llm.catalogue import price_of
from jace.agent_core.llm.tokens import estimate, estimate_message
from jace.agent_core.text import money, one_line

_PINNED_SHARE = 4
"""All pins together may fill one part in this many of the window."""


@dataclass(frozen=True)
class Edit:
    title: str
    cost: str
    event: Event


def pin(agent: Agent, item: Item) -> Edit:
    message, history, endpoint = _message(item, "pinned"), agent.history, agent.endpoint
    if item.pinned:
        raise JaceError(f"Item {item.id} is pinned already.")
    text = "\n".join(filter(None, (message.text, *(f"{call.name} {call.arguments}" for call in message.tool_calls))))
    if not text.strip():
        raise JaceError(f"Item {item.id} has no text to pin.")
    size = round(estimate(text) * scale(history))
    together = size + round(sum(map(estimate, history.record.pinned.values())) * scale(history))
    if endpoint and endpoint.context_window and together > (room := endpoint.context_window // _PINNED_SHARE):
        raise JaceError(
            f"With item {item.id}, the pins would take ~{together:,} tokens, and they may have a quarter of the "
            f"window, {room:,}. Unpin something, or pin a smaller item."
        )
    cost = (
        "Cache cost: none, since the conversation does not change. "
        f"Its ~{size:,} tokens then stay through every compression{_each_request(agent, size)}."
    )
    return Edit(_title("Pin", item), cost, Pinned(item=message.seq, text=text))


def unpin(_: Agent, item: Item) -> Edit:
    if not item.pinned:
        raise JaceError(f"Item {item.id} is not pinned.")
    cost = "Cache cost: none. The next compression may take it out."
    return Edit(_title("Unpin", item), cost, Pinned(item=int(item.id), text=""))


def drop(agent: Agent, item: Item) -> Edit:
    message, history = _message(item, "dropped"), agent.history
    if agent.busy:
        raise JaceError("A turn is running on this context. Wait for it, or cancel it first.")
    replacement = masking.dropped(message)
    if message.text == replacement.text:
        raise JaceError(f"Item {item.id} is dropped already.")
    savings = masking.Savings([(message, replacement)])
    # A short message frees nothing, and the user may want it gone all the same.
    event = replace(masking.mask_event(history, savings, "dropped"), replacements=(replacement,))
    freed = round(savings.tokens * scale(history))
    later = round(sum(map(estimate_message, history.messages[history.messages.index(message) + 1 :])) * scale(history))
    extra = _price(agent, Usage(input=later, cache_write=later), less=Usage(input=later, cached=later))
    cost = (
        f"Cache cost: the ~{later:,} tokens after it miss the cache once, "
        f"{f'for about {extra} more' if extra else 'at a price that is unknown'}. "
        f"It frees ~{freed:,} tokens{_each_request(agent, freed)}. The session's log keeps the text."
    )
    return Edit(_title("Drop", item), cost, event)


EDITS: dict[str, Callable[[Agent, Item], Edit]] = {"pin": pin, "unpin": unpin, "drop": drop}


def make(agent: Agent, verb: str, item_id: str) -> None:
    """It is worked out afresh, because the conversation may have gone on while the user read the cost."""
    agent.emit(EDITS[verb](agent, find(agent, item_id)).event)
    agent.announce()


def _message(item: Item, done: str) -> Message:
    if item.category == "pinned":
        raise JaceError(f"Item {item.id} was compressed, and only its pin keeps it. Unpin it to let it go.")
    if item.message is None:
        raise JaceError(f"The system prompt and the tools are in every request, so they cannot be {done}.")
    return item.message


def _title(verb: str, item: Item) -> str:
    return f"{verb} item {item.id}, {one_line(item.label, 40)}?"


def _each_request(agent: Agent, size: int) -> str:
    amount = _price(agent, Usage(input=size, cached=size), less=Usage())
    return f", {amount} a request from the cache" if amount and size else ""


def _price(agent: Agent, usage: Usage, less: Usage) -> str:
    """Empty where it is unknown."""
    if not (agent.endpoint and (price := price_of(agent.endpoint))):
        return ""
    more, fewer = (price.of(each, datetime.now(UTC))[price.currency] for each in (usage, less))
    return money({price.currency: max(0.0, more - fewer)})
