"""The gauge's pages: the window by category, and a category by item."""

from jace.agent_core.agent import Agent
from jace.agent_core.context.size import Item, items, measure
from jace.agent_core.errors import JaceError
from jace.agent_core.events import ContextMeasured
from jace.agent_core.events.display import Page, Row
from jace.agent_core.features.compression.masking import dropped, recall_hint
from jace.agent_core.text import count, one_line

CATEGORIES = {
    "system": "System prompt",
    "injected": "Injected text",
    "tools": "Tool schemas",
    "user": "User",
    "assistant": "Assistant",
    "results": "Tool results",
    "pinned": "Pinned",
}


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
