"""`/cost`."""

import asyncio
import math
from dataclasses import replace

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, said
from jace.agent_core.errors import JaceError, NoModel
from jace.agent_core.events.display import Page, Report, Row
from jace.agent_core.events.ledger import added
from jace.agent_core.events.panels import COST_VIEWS, CostPage
from jace.agent_core.features.ledger.feature import Ledger
from jace.agent_core.features.ledger.report import HOW_TO_PRICE, chart, figures, in_words, page, standing
from jace.agent_core.settings.save import save
from jace.agent_core.text import count, tokens

_PRICES = ("input_price", "output_price", "cached_price", "cache_write_price")
_RECENT_TURNS = 10
_BAR = 10


async def cost(agent: Agent, arguments: str) -> Outcome:
    first, *rest = arguments.lower().split() or [""]
    if first in ("price", "prices"):
        return await _set_price(agent, rest)
    if not first:
        report = await _overview(agent)
    else:
        shown = await _charted_turns(agent) if arguments.lower() == "turns" else await page(agent, arguments)
        report = shown.report()
    return Outcome(report, action="cost", data=arguments)


async def cost_page(agent: Agent, arguments: str) -> CostPage:
    account, shown = agent.feature(Ledger).account, await page(agent, arguments)
    whole = added(account.by_model.values())
    shown = replace(shown, text=shown.text or "\n".join(standing(agent)))
    return CostPage(page=shown, total=whole.amount, usage=in_words(whole, tokens), chart=chart(account))


async def _overview(agent: Agent) -> Report:
    ledger, turns = agent.feature(Ledger), await _charted_turns(agent)
    sessions, problems = await ledger.project()
    project = added(bill for bills in sessions.values() for bill in bills.values())
    recent = turns.rows[-_RECENT_TURNS:]
    parts = [*(await page(agent, "models")).rows, *(await page(agent, "agents")).rows, *recent]
    rows = [
        Row(("This session", *figures(added(ledger.account.by_model.values())), "")),
        *(Row((f"· {row.opens}", *row.cells[1:], "")[: len(turns.columns)]) for row in parts),
        Row((f"Project, {count(len(sessions), 'session')}", *figures(project), "")),
    ]
    return Page("Cost", ("", *turns.columns[1:]), rows).report(
        *(f"{row.opens.capitalize()}. {row.note}." for row in recent if row.note),
        *standing(agent),
        *(f"Left out: {problem}" for problem in problems),
        f"More: /cost {'|'.join(COST_VIEWS)}, turn N, model NAME, agent NAME or session ID.",
    )


async def _charted_turns(agent: Agent) -> Page:
    turns, values = await page(agent, "turns"), chart(agent.feature(Ledger).account).values
    highest = max(values, default=0) or 1
    bars = ("█" * math.ceil(value / highest * _BAR) for value in values)
    rows = [replace(row, cells=(*row.cells, bar)) for row, bar in zip(turns.rows, bars, strict=True)]
    return replace(turns, columns=(*turns.columns, ""), rows=rows)


async def _set_price(agent: Agent, words: list[str]) -> Outcome:
    if (endpoint := agent.endpoint) is None:
        raise NoModel(agent.model_problem)
    currency = endpoint.currency or "USD"
    if words and words[-1].isalpha():
        currency = words.pop().upper()
    try:
        amounts = [float(word) for word in words]
    except ValueError:
        amounts = []
    if not 2 <= len(amounts) <= len(_PRICES):
        raise JaceError(f"Give two to four prices, as in /cost price 2 8 0.5 CNY. {HOW_TO_PRICE}")
    table = endpoint.name if endpoint.name in agent.config.settings.models else endpoint.model
    values = {**dict.fromkeys(_PRICES), **dict(zip(_PRICES, amounts, strict=False)), "currency": currency}
    changes = {("models", table, key): value for key, value in values.items()}
    agent.configure(await asyncio.to_thread(save, agent.config, changes), endpoint.name)
    return said(f"The prices of {endpoint.name} are saved in {agent.config.file}. They hold from the next request.")


COMMANDS = (
    Command(
        "cost",
        "Show what was spent, and on what",
        cost,
        "[VIEW | turn N | price IN OUT]",
        choices=lambda _: (*COST_VIEWS, "price"),
        topic="Context",
    ),
)
QUERIES = (cost_page,)
