"""`/cost`."""

import asyncio
from collections import Counter, defaultdict

from jace.agent_core.agent import Agent
from jace.agent_core.display import Report
from jace.agent_core.events import Spent
from jace.agent_core.session.tally import Tally
from jace.agent_core.text import money, tokens
from jace.app.commands.command import Command, Outcome, said

_COLUMNS = ("Model", "Requests", "Input", "Cached", "Output", "Cost")


async def cost(agent: Agent, _: str) -> Outcome:
    events = agent.stored()
    ledger = await asyncio.to_thread(lambda: [event for event in events if isinstance(event, Spent)])
    if not ledger:
        return said("This session has made no request yet, so it has cost nothing.")
    total = Tally()
    by_model: dict[str, Tally] = defaultdict(Tally)
    for spent in ledger:
        total.apply(spent)
        by_model[spent.model].apply(spent)
    requests = Counter(spent.model for spent in ledger)
    rows = tuple((model, str(requests[model]), *_figures(tally)) for model, tally in by_model.items())
    text = f"This session: {money(total.cost)}."
    if total.unpriced:
        text += f" No price is known for {', '.join(sorted(total.unpriced))}."
    return Outcome(Report(title="Cost", text=text, columns=_COLUMNS, rows=rows))


def _figures(tally: Tally) -> tuple[str, ...]:
    usage = tally.usage
    counts = ("~" * usage.estimated + tokens(number) for number in (usage.input, usage.cached, usage.output))
    return *counts, money(tally.cost)


COMMANDS = (Command("cost", "Show the session's tokens and cost, by model", cost),)
