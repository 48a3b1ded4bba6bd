"""/compress, /fork, and /context with its pages. An edit is worked out first, so that its cost can be shown."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, said
from jace.agent_core.context.size import Item, items, measure, scale, size
from jace.agent_core.engine.runner import Assignment
from jace.agent_core.errors import JaceError
from jace.agent_core.events import ContextMeasured, Event, Spent
from jace.agent_core.events.context import ForkEnded, ForkStarted, Pinned
from jace.agent_core.events.display import Display, Page, Report, Row
from jace.agent_core.events.messages import Message, Usage
from jace.agent_core.events.panels import ContextPage
from jace.agent_core.events.questions import Confirm
from jace.agent_core.features.compression import masking
from jace.agent_core.features.compression.compressor import breaker_is_open
from jace.agent_core.features.compression.feature import Compression
from jace.agent_core.features.compression.masking import dropped, recall_hint
from jace.agent_core.llm.catalogue import price_of
from jace.agent_core.llm.tokens import estimate, estimate_message
from jace.agent_core.text import count, duration, money, one_line, tokens

CATEGORIES = {
    "system": "System prompt",
    "injected": "Injected text",
    "tools": "Tool schemas",
    "user": "User",
    "assistant": "Assistant",
    "results": "Tool results",
    "pinned": "Pinned",
}
LEVELS: tuple[Literal["micro", "summary", "full"], ...] = ("micro", "summary", "full")
_PINNED_SHARE = 4
"""All pins together may fill one part in this many of the window."""
_VERBS = ("show", "pin", "unpin", "drop")
_DONE = {"pin": "pinned", "unpin": "unpinned", "drop": "dropped"}
_ON_ITEMS = f"/context {'|'.join(_VERBS)} ID acts on an item."


def measured(agent: Agent) -> ContextMeasured:
    return measure(agent.runner.upcoming(), agent.endpoint, agent.config.settings.context)


def find(agent: Agent, item_id: str) -> Item:
    for item in items(agent.runner.upcoming()):
        if item.id == item_id.removeprefix("#"):
            return item
    raise JaceError(f"The context has no item {one_line(item_id, 40)!r}. /context results, for one, lists ids.")


def in_use(now: ContextMeasured) -> str:
    room = f"of {now.window:,} ({now.used / now.window:.0%})" if now.window else "in a window of unknown size"
    if now.estimated:
        return f"~{now.used:,} tokens {room}, by estimate."
    return f"{now.used:,} tokens {room}, from the server's last count."


def thresholds(now: ContextMeasured) -> str:
    if not (now.window and now.limit):
        return "Set context_window for this model, and Jace compresses before the server refuses a request."
    return (
        f"Warning at {now.warn_at:,}, compression at {now.compact_at:,}, hard stop at {now.stop_at:,}. "
        f"{now.window - now.limit:,} are kept for the reply."
    )


def overview(agent: Agent) -> Page:
    now, found = measured(agent), items(agent.runner.upcoming())

    def row(name: str, size: int) -> Row:
        number = sum(_is_in(item, name) for item in found)
        return Row((CATEGORIES[name], f"{number:,}", f"~{size:,}" if size else "0", _share(size, now)), name, sign=name)

    rows = [row(name, size) for name, size in now.parts.items()]
    if now.window:
        free = max(0, now.window - now.used)
        size = f"~{free:,}" if now.estimated else f"{free:,}"
        note = f"{max(0, (now.compact_at or 0) - now.used):,} until compression."
        rows.append(Row(("Free space", "", size, _share(free, now)), note=note, sign="free"))
    if pinned := [item.tokens for item in found if item.pinned]:
        rows.append(Row(row("pinned", sum(pinned)).cells, "pinned", "Counted above too."))
    text = "~ marks an estimate." if agent.history.prompt else "Nothing was sent yet: the first request will hold this."
    return Page("Context", ("Category", "Items", "Tokens", "Share"), rows, text)


def category(agent: Agent, name: str) -> Page:
    now, found = measured(agent), [item for item in items(agent.runner.upcoming()) if _is_in(item, name)]
    rows = [
        Row(
            (one_line(f"{_state(item)}{item.label}", 90), item.id, f"~{item.tokens:,}", _share(item.tokens, now)),
            item.id,
        )
        for item in found
    ]
    text = f"{count(len(found), 'item')}, largest first." if found else "There is nothing of this kind in the context."
    return Page(CATEGORIES[name], ("Item", "Id", "Tokens", "Share"), rows, text)


def _is_in(item: Item, name: str) -> bool:
    return item.pinned if name == "pinned" else item.category == name


def _state(item: Item) -> str:
    if item.pinned:
        return "(pinned) " if item.message else "(pinned, carried over) "
    if item.message and item.message.text == dropped(item.message).text:
        return "(dropped) "
    return "(cut down) " if item.message and recall_hint(item.message) in item.text else ""


def _share(size: int, now: ContextMeasured) -> str:
    return f"{size / (now.window or now.used or 1):.1%}"


async def compress(agent: Agent, arguments: str) -> Outcome:
    first, _, rest = arguments.partition(" ")
    level, focus = next(((each, rest.strip()) for each in LEVELS if each == first.lower()), (LEVELS[-1], arguments))
    if level == "micro" and focus:
        raise JaceError("/compress micro writes no summary, so it takes no focus.")
    if agent.busy:
        raise JaceError("A turn is running, and compresses by itself when it must. Wait for it, or cancel it first.")
    before = size(agent.history).used
    if not await agent.feature(Compression).compress(agent.runner.prepare(Assignment()), level, focus):
        return said("There is nothing to gain by compressing yet, so the conversation stays as it is.")
    agent.announce()
    after = size(agent.history).used
    return said(f"Compressed from {tokens(before)} to {tokens(after)} tokens. The log keeps all that was replaced.")


async def forks(agent: Agent, arguments: str) -> Outcome:
    if arguments.lower() not in ("", "status"):
        raise JaceError("/fork takes status. To branch the session, use /session fork.")
    started: list[ForkStarted] = []
    ended: dict[str, ForkEnded] = {}
    spent: dict[str, Spent] = {}
    for event in agent.stored():
        if isinstance(event, ForkStarted):
            started.append(event)
        elif isinstance(event, ForkEnded):
            ended[event.id] = event
        elif isinstance(event, Spent):
            spent[event.agent_id] = event
    is_open = breaker_is_open(agent.history, agent.config.settings.context)
    breaker = "Summaries kept failing, so the breaker is open. /compress full closes it." if is_open else ""
    if not started:
        return said(f"This session has had no forks. {breaker}".strip())
    rows = tuple(_row(fork, ended.get(fork.id), spent.get(fork.id)) for fork in started[-20:])
    columns = ("Fork", "Of", "For", "State", "Time", "In (cached)", "Cost")
    return Outcome(Report(title="Forks", columns=columns, rows=rows, text=breaker))


def _row(fork: ForkStarted, end: ForkEnded | None, spent: Spent | None) -> tuple[str, ...]:
    return (
        fork.id,
        fork.agent_id,
        fork.purpose,
        one_line(": ".join(filter(None, (end.outcome, end.reason))), 60) if end else "unfinished",
        duration(end.time - fork.time) if end else "",
        f"{tokens(spent.usage.input)} ({tokens(spent.usage.cached)})" if spent else "",
        money(spent.cost) if spent else "",
    )


class Edit(Struct, frozen=True):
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
    """Apply an edit. It is worked out afresh, since the conversation may have gone on while the user read the cost."""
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
    """The price of these tokens as text, or empty where it is unknown."""
    if not (agent.endpoint and (price := price_of(agent.endpoint))):
        return ""
    more, fewer = (price.of(each, datetime.now(UTC))[price.currency] for each in (usage, less))
    return money({price.currency: max(0.0, more - fewer)})


async def context(agent: Agent, arguments: str) -> Outcome:
    first, *rest = arguments.split() or [""]
    first = first.lower()
    if not first:
        now = measured(agent)
        more = f"/context {'|'.join(CATEGORIES)} lists the items."
        return Outcome(overview(agent).report(in_use(now), thresholds(now), more), action="context", data="")
    if first in CATEGORIES and not rest:
        return Outcome(category(agent, first).report(_ON_ITEMS), action="context", data=first)
    if first not in _VERBS or len(rest) != 1:
        raise JaceError(f"/context takes one of {', '.join(CATEGORIES)}. {_ON_ITEMS}")
    item = find(agent, rest[0])
    if first == "show":
        return Outcome(Report(title=f"Item {item.id}, ~{item.tokens:,} tokens", text=item.text))
    edit = EDITS[first](agent, item)
    if first != "unpin":
        answer = await agent.ask(Confirm(topic="context", title=edit.title, text=edit.cost))
        if answer.choice != "yes" and not agent.attended:
            raise JaceError(f"{edit.cost} Nothing was changed: add --yes to {first} it.")
        if answer.choice != "yes":
            return said("Nothing was changed.")
    make(agent, first, item.id)
    return said(f"Item {item.id} is {_DONE[first]}. {edit.cost}")


async def context_page(agent: Agent, arguments: str) -> ContextPage:
    now = measured(agent)
    return ContextPage(
        page=category(agent, arguments) if arguments else overview(agent),
        measured=now,
        summary=in_use(now) if now.window else f"{in_use(now)} {thresholds(now)}",
        pinned=tuple(map(str, agent.history.record.pinned)),
    )


async def context_item(agent: Agent, item_id: str) -> Display:
    item = find(agent, item_id)
    return Display(verb=f"Item {item.id}:", subject=item.label, body=item.text)


async def context_edit_cost(agent: Agent, verb: Literal["pin", "unpin", "drop"], item_id: str) -> str:
    edit = EDITS[verb](agent, find(agent, item_id))
    return f"{edit.title}\n{edit.cost}"


async def context_edit(agent: Agent, verb: Literal["pin", "unpin", "drop"], item_id: str) -> None:
    make(agent, verb, item_id)


QUERIES = (context_page, context_item, context_edit_cost, context_edit)
COMMANDS = (
    Command(
        "compress",
        "Make the conversation smaller now",
        compress,
        "[micro|summary|full] [FOCUS]",
        aliases=("compact",),
        choices=lambda _: LEVELS,
        topic="Context",
    ),
    Command(
        "fork",
        "List the side requests, such as for summaries",
        forks,
        "[status]",
        choices=lambda _: ("status",),
        topic="Context",
    ),
    Command(
        "context",
        "Show what fills the model's window; pin or drop an item",
        context,
        "[CATEGORY | show|pin|unpin|drop ID]",
        aliases=("ctx",),
        choices=lambda _: (*CATEGORIES, *_VERBS),
        topic="Context",
    ),
)
