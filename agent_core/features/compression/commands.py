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
from jace.agent_core.events import ContextMeasured, Event, Spent, messages
from jace.agent_core.events.context import ForkEnded, ForkStarted, Pinned
from jace.agent_core.events.display import Display, Page, Report, Row
from jace.agent_core.events.ledger import purpose_name
from jace.agent_core.events.messages import Usage
from jace.agent_core.events.panels import ContextPage
from jace.agent_core.events.questions import Confirm
from jace.agent_core.features.compression import masking
from jace.agent_core.features.compression.compressor import breaker_is_open
from jace.agent_core.features.compression.feature import Compression
from jace.agent_core.features.compression.masking import dropped, recall_hint
from jace.agent_core.llm.catalogue import price_of
from jace.agent_core.llm.tokens import estimate, estimate_message
from jace.agent_core.text import local_duration, local_money, money, one_line, tokens
from jace.agent_core.text.language import Message, marked, plural, tr

CATEGORIES = {
    "system": marked("System prompt"),
    "injected": marked("Added by Jace"),
    "tools": marked("Tool schemas"),
    "user": marked("User"),
    "assistant": marked("Assistant"),
    "results": marked("Tool results"),
    "pinned": marked("Pinned"),
}
_TYPED = {"added" if name == "injected" else name: name for name in CATEGORIES}
"""The categories by the word that `/context` offers. It takes their own names too."""
_OUTCOMES = {"done": marked("done"), "failed": marked("failed"), "cancelled": marked("cancelled")}
LEVELS: tuple[Literal["micro", "summary", "full"], ...] = ("micro", "summary", "full")
_PINNED_SHARE = 4
"""All pins together may fill one part in this many of the window."""
_VERBS = ("show", "pin", "unpin", "drop")
_DONE = {
    "pin": marked("Item {id} is pinned. {cost}"),
    "unpin": marked("Item {id} is unpinned. {cost}"),
    "drop": marked("Item {id} is dropped. {cost}"),
}
_ON_ITEMS = marked("/context show|pin|unpin|drop ID acts on an item.")


def measured(agent: Agent) -> ContextMeasured:
    return measure(agent.runner.upcoming(), agent.endpoint, agent.config.settings.context)


def find(agent: Agent, item_id: str) -> Item:
    for item in items(agent.runner.upcoming()):
        if item.id == item_id.removeprefix("#"):
            return item
    raise JaceError(
        "The context has no item {item_id!r}. /context results, for one, lists ids.", item_id=one_line(item_id, 40)
    )


def in_use(now: ContextMeasured) -> str:
    room = (
        tr("of {window:,} ({n:.0%})", window=now.window, n=now.used / now.window)
        if now.window
        else tr("in a window of unknown size")
    )
    if now.estimated:
        return tr("~{used:,} tokens {room}, by estimate.", used=now.used, room=room)
    return tr("{used:,} tokens {room}, from the server's last count.", used=now.used, room=room)


def thresholds(now: ContextMeasured) -> str:
    if not (now.window and now.limit):
        return tr("Set context_window for this model, and Jace compresses before the server refuses a request.")
    return tr(
        "Warning at {warn_at:,}, compression at {compact_at:,}, hard stop at {stop_at:,}. {n:,} are "
        "kept for the reply.",
        warn_at=now.warn_at,
        compact_at=now.compact_at,
        stop_at=now.stop_at,
        n=now.window - now.limit,
    )


def overview(agent: Agent) -> Page:
    now, found = measured(agent), items(agent.runner.upcoming())

    def row(name: str, size: int) -> Row:
        number = sum(_is_in(item, name) for item in found)
        return Row(
            (tr(CATEGORIES[name]), f"{number:,}", f"~{size:,}" if size else "0", _share(size, now)), name, sign=name
        )

    rows = [row(name, size) for name, size in now.parts.items()]
    if now.window:
        free = max(0, now.window - now.used)
        size = f"~{free:,}" if now.estimated else f"{free:,}"
        note = tr("{n:,} until compression.", n=max(0, (now.compact_at or 0) - now.used))
        rows.append(Row((tr("Free space"), "", size, _share(free, now)), note=note, sign="free"))
    if pinned := [item.tokens for item in found if item.pinned]:
        rows.append(Row(row("pinned", sum(pinned)).cells, "pinned", tr("Counted above too.")))
    text = (
        tr("~ marks an estimate.")
        if agent.history.prompt
        else tr("Nothing was sent yet: the first request will hold this.")
    )
    return Page(tr("Context"), (tr("Category"), tr("Items"), tr("Tokens"), tr("Share")), rows, text)


def category(agent: Agent, name: str) -> Page:
    now, found = measured(agent), [item for item in items(agent.runner.upcoming()) if _is_in(item, name)]
    rows = [
        Row(
            (one_line(f"{_state(item)}{item.label}", 90), item.id, f"~{item.tokens:,}", _share(item.tokens, now)),
            item.id,
        )
        for item in found
    ]
    text = (
        plural("{n} item, largest first.", "{n} items, largest first.", len(found))
        if found
        else tr("There is nothing of this kind in the context.")
    )
    return Page(tr(CATEGORIES[name]), (tr("Item"), tr("Id"), tr("Tokens"), tr("Share")), rows, text)


def _is_in(item: Item, name: str) -> bool:
    return item.pinned if name == "pinned" else item.category == name


def _state(item: Item) -> str:
    if item.pinned:
        return tr("(pinned) " if item.message else "(pinned, carried over) ")
    if item.message and item.message.text == dropped(item.message).text:
        return tr("(dropped) ")
    return tr("(cut down) ") if item.message and recall_hint(item.message) in item.text else ""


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
        return said(tr("There is nothing to gain by compressing yet, so the conversation stays as it is."))
    agent.announce()
    after = size(agent.history).used
    return said(
        tr(
            "Compressed from {before} to {after} tokens. The log keeps all that was replaced.",
            before=tokens(before),
            after=tokens(after),
        )
    )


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
    breaker = tr("Summaries kept failing, so the breaker is open. /compress full closes it.") if is_open else ""
    if not started:
        return said(tr("This session has had no forks. {breaker}", breaker=breaker).strip())
    rows = tuple(_row(fork, ended.get(fork.id), spent.get(fork.id)) for fork in started[-20:])
    columns = (tr("Fork"), tr("Of"), tr("For"), tr("State"), tr("Time"), tr("In (cached)"), tr("Cost"))
    return Outcome(Report(title=tr("Forks"), columns=columns, rows=rows, text=breaker))


def _row(fork: ForkStarted, end: ForkEnded | None, spent: Spent | None) -> tuple[str, ...]:
    return (
        fork.id,
        fork.agent_id,
        purpose_name(fork.purpose),
        one_line(": ".join(filter(None, (tr(_OUTCOMES[end.outcome]), end.reason))), 60) if end else tr("unfinished"),
        local_duration(end.time - fork.time) if end else "",
        f"{tokens(spent.usage.input)} ({tokens(spent.usage.cached)})" if spent else "",
        local_money(spent.cost) if spent else "",
    )


class Edit(Struct, frozen=True):
    title: str
    cost: str
    event: Event


def pin(agent: Agent, item: Item) -> Edit:
    message, history, endpoint = (
        _message(item, marked("The system prompt and the tools are in every request, so they cannot be pinned.")),
        agent.history,
        agent.endpoint,
    )
    if item.pinned:
        raise JaceError("Item {id} is pinned already.", id=item.id)
    text = "\n".join(filter(None, (message.text, *(f"{call.name} {call.arguments}" for call in message.tool_calls))))
    if not text.strip():
        raise JaceError("Item {id} has no text to pin.", id=item.id)
    size = round(estimate(text) * scale(history))
    together = size + round(sum(map(estimate, history.record.pinned.values())) * scale(history))
    if endpoint and endpoint.context_window and together > (room := endpoint.context_window // _PINNED_SHARE):
        raise JaceError(
            "With item {id}, the pins would take ~{together:,} tokens, and they may have a quarter of the "
            "window, {room:,}. Unpin something, or pin a smaller item.",
            id=item.id,
            together=together,
            room=room,
        )
    cost = tr(
        "Cache cost: none, since the conversation does not change. Its ~{size:,} tokens then stay "
        "through every compression{each_request}.",
        size=size,
        each_request=_each_request(agent, size),
    )
    return Edit(_title(marked("Pin item {id}, {label}?"), item), cost, Pinned(item=message.seq, text=text))


def unpin(_: Agent, item: Item) -> Edit:
    if not item.pinned:
        raise JaceError("Item {id} is not pinned.", id=item.id)
    cost = tr("Cache cost: none. The next compression may take it out.")
    return Edit(_title(marked("Unpin item {id}, {label}?"), item), cost, Pinned(item=int(item.id), text=""))


def drop(agent: Agent, item: Item) -> Edit:
    message, history = (
        _message(item, marked("The system prompt and the tools are in every request, so they cannot be dropped.")),
        agent.history,
    )
    if agent.busy:
        raise JaceError("A turn is running on this context. Wait for it, or cancel it first.")
    replacement = masking.dropped(message)
    if message.text == replacement.text:
        raise JaceError("Item {id} is dropped already.", id=item.id)
    savings = masking.Savings([(message, replacement)])
    # A short message frees nothing, and the user may want it gone all the same.
    event = replace(masking.mask_event(history, savings, "dropped"), replacements=(replacement,))
    freed = round(savings.tokens * scale(history))
    later = round(sum(map(estimate_message, history.messages[history.messages.index(message) + 1 :])) * scale(history))
    extra = _price(agent, Usage(input=later, cache_write=later), less=Usage(input=later, cached=later))
    price = tr("for about {extra} more", extra=extra) if extra else tr("at a price that is unknown")
    cost = tr(
        "Cache cost: the ~{later:,} tokens after it miss the cache once, {price}. It frees ~{freed:,} "
        "tokens{each_request}. The session's log keeps the text.",
        later=later,
        price=price,
        freed=freed,
        each_request=_each_request(agent, freed),
    )
    return Edit(_title(marked("Drop item {id}, {label}?"), item), cost, event)


EDITS: dict[str, Callable[[Agent, Item], Edit]] = {"pin": pin, "unpin": unpin, "drop": drop}


def make(agent: Agent, verb: str, item_id: str) -> None:
    """Apply an edit. It is worked out afresh, since the conversation may have gone on while the user read the cost."""
    agent.emit(EDITS[verb](agent, find(agent, item_id)).event)
    agent.announce()


def _message(item: Item, if_prompt: str) -> messages.Message:
    if item.category == "pinned":
        raise JaceError("Item {id} was compressed, and only its pin keeps it. Unpin it to let it go.", id=item.id)
    if item.message is None:
        raise JaceError(if_prompt)
    return item.message


def _title(question: str, item: Item) -> str:
    return tr(question, id=item.id, label=one_line(item.label, 40))


def _each_request(agent: Agent, size: int) -> str:
    amount = _price(agent, Usage(input=size, cached=size), less=Usage())
    return tr(", {amount} a request from the cache", amount=amount) if amount and size else ""


def _price(agent: Agent, usage: Usage, less: Usage) -> str:
    """The price of these tokens as text, or empty where it is unknown."""
    if not (agent.endpoint and (price := price_of(agent.endpoint))):
        return ""
    more, fewer = (price.of(each, datetime.now(UTC))[price.currency] for each in (usage, less))
    return money({price.currency: max(0.0, more - fewer)})


async def context(agent: Agent, arguments: str) -> Outcome:
    first, *rest = arguments.split() or [""]
    first = _TYPED.get(first.lower(), first.lower())
    if not first:
        now = measured(agent)
        more = tr("/context {typed} lists the items.", typed="|".join(_TYPED))
        return Outcome(overview(agent).report(in_use(now), thresholds(now), more), action="context", data="")
    if first in CATEGORIES and not rest:
        return Outcome(category(agent, first).report(tr(_ON_ITEMS)), action="context", data=first)
    if first not in _VERBS or len(rest) != 1:
        raise JaceError("/context takes one of {names}. {more}", names=", ".join(_TYPED), more=Message(_ON_ITEMS))
    item = find(agent, rest[0])
    if first == "show":
        return Outcome(
            Report(title=tr("Item {id}, ~{tokens:,} tokens", id=item.id, tokens=item.tokens), text=item.text)
        )
    edit = EDITS[first](agent, item)
    if first != "unpin":
        answer = await agent.ask(Confirm(topic="context", title=edit.title, text=edit.cost))
        if answer.choice != "yes" and not agent.attended:
            raise JaceError("{cost} Nothing was changed: add --yes to {first} it.", cost=edit.cost, first=first)
        if answer.choice != "yes":
            return said(tr("Nothing was changed."))
    make(agent, first, item.id)
    return said(tr(_DONE[first], id=item.id, cost=edit.cost))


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
    return Display(verb=tr("Item {id}:", id=item.id), subject=item.label, body=item.text)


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
        choices=lambda _: (*_TYPED, *_VERBS),
        topic="Context",
    ),
)
