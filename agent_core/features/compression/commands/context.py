"""`/context`."""

from typing import Literal

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, said
from jace.agent_core.errors import JaceError
from jace.agent_core.events.display import Display, Report
from jace.agent_core.events.panels import ContextPage
from jace.agent_core.events.questions import Confirm
from jace.agent_core.features.compression.commands.context_edits import EDITS, make
from jace.agent_core.features.compression.report import (
    CATEGORIES,
    category,
    find,
    in_use,
    measured,
    overview,
    thresholds,
)

_VERBS = ("show", *EDITS)
_DONE = {"pin": "pinned", "unpin": "unpinned", "drop": "dropped"}
_ON_ITEMS = f"/context {'|'.join(_VERBS)} ID acts on an item."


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
        "context",
        "Show what fills the model's window; pin or drop an item",
        context,
        "[CATEGORY | show|pin|unpin|drop ID]",
        aliases=("ctx",),
        choices=lambda _: (*CATEGORIES, *_VERBS),
        topic="Context",
    ),
)
