"""/cost and its pages: a session by turn, model, agent or request, and the project by session."""

import asyncio
import math
from collections import Counter
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, said
from jace.agent_core.errors import JaceError, NoModel
from jace.agent_core.events.display import Page, Report, Row
from jace.agent_core.events.ledger import Bill, added
from jace.agent_core.events.panels import COST_VIEWS, Chart, CostPage
from jace.agent_core.features.ledger.account import Account, ByModel, Line, bills_by
from jace.agent_core.features.ledger.feature import Ledger
from jace.agent_core.settings.save import save
from jace.agent_core.storage.codec import read_events
from jace.agent_core.storage.log import LOG_FILE
from jace.agent_core.text import count, money, one_line, tokens

HOW_TO_PRICE = "/cost price INPUT OUTPUT [CACHED [WRITTEN]] [CURRENCY] sets the current model's, for a million tokens."

_FIGURES = ("Requests", "Input", "Cached", "Written", "Output", "Cost")
_KEYS: dict[str, Callable[[Line], str]] = {
    "turn": lambda line: str(line.spent.turn),
    "model": lambda line: line.model,
    "agent": lambda line: line.agent,
}
_NOTHING = "No request has been made yet, so nothing was spent."
_PRICES = ("input_price", "output_price", "cached_price", "cache_write_price")
_RECENT_TURNS = 10
_BAR = 10


def figures(bill: Bill) -> tuple[str, ...]:
    usage = bill.usage
    about = "~" if usage.estimated else ""
    counts = (
        about + tokens(usage.input),
        tokens(usage.cached),
        tokens(usage.cache_write),
        about + tokens(usage.output),
    )
    return f"{bill.requests:,}", *counts, bill.amount


def in_words(bill: Bill, number: Callable[[int], str] = "{:,}".format) -> str:
    usage, about = bill.usage, "~" if bill.usage.estimated else ""
    return (
        f"{count(bill.requests, 'request')}: {about}{number(usage.input)} in ({number(usage.cached)} cached, "
        f"{number(usage.cache_write)} written), {about}{number(usage.output)} out"
    )


def caveats(agent: Agent) -> list[str]:
    """Notes to show beside any total: the cap, and the prices that are missing."""
    ledger, lines = agent.feature(Ledger), []
    if step := agent.config.settings.limits.max_cost:
        own = ledger.cap.own
        cap = own.as_money(own.spending.limit(step))
        lines.append(f"The spending cap is {cap}, and this run of Jace has spent {own.spending.bill.amount}.")
    if unpriced := [model for model, bill in ledger.account.by_model.items() if bill.unpriced]:
        lines.append(f"Price unknown: {one_line(', '.join(unpriced))}. {HOW_TO_PRICE}")
    return lines


def chart(account: Account) -> Chart:
    """A chart of each turn's cost where the costs can be compared, and else of its tokens."""
    turns = bills_by(account.lines, _KEYS["turn"])
    whole = added(turns.values())
    missed = {_KEYS["turn"](line) for line in account.lines if line.miss and line.miss.by_jace}
    if len(whole.cost) == 1 and not whole.unpriced and any(whole.cost.values()):
        values = [sum(bill.cost.values()) for bill in turns.values()]
        caption = f"Cost by turn, up to {money(dict.fromkeys(whole.cost, max(values)))}"
    else:
        values = [bill.usage.input + bill.usage.output for bill in turns.values()]
        caption = f"Tokens by turn, up to {tokens(int(max(values, default=0)))}"
    return Chart(values, [turn in missed for turn in turns], caption)


async def page(agent: Agent, arguments: str) -> Page:
    view, _, rest = arguments.partition(" ")
    if view.lower() == "project":
        return await _project(agent)
    if view.lower() == "session":
        return await _other_session(agent, *rest.strip().partition(" ")[::2])
    return _of_session(agent.feature(Ledger).account, arguments)


def _of_session(account: Account, arguments: str, prefix: str = "") -> Page:
    view, _, name = arguments.strip().partition(" ")
    view, name = view.lower(), name.strip()
    if view in _KEYS and name:
        key = _KEYS[view]
        if not (lines := [line for line in account.lines if name == key(line) or key(line).endswith(f"/{name}")]):
            raise JaceError(f"No request belongs to the {view} {one_line(name, 60)}. /cost {view}s lists them.")
        return _requests(f"{view.capitalize()} {name}", lines, _NOTHING)
    if (kind := view.removesuffix("s")) in _KEYS and not name:
        rows = [
            Row((_label(account, kind, key), *figures(bill)), f"{prefix}{kind} {key}", note, "jace" if note else "")
            for key, bill, note in _grouped(account.lines, _KEYS[kind])
        ]
        return Page(f"Cost by {kind}", (kind.capitalize(), *_FIGURES), rows, "" if rows else _NOTHING, kind == "turn")
    if view == "misses" and not name:
        missed = [line for line in account.lines if line.miss]
        return _requests("Cache misses", missed, "No request has missed the cache, first ones apart.", by_cause=True)
    if view == "requests" and not name:
        return _requests("Requests", account.lines, _NOTHING)
    raise JaceError(f"/cost takes {', '.join(COST_VIEWS)}, turn N, model NAME, agent NAME, session ID or price.")


def _grouped(lines: Sequence[Line], key: Callable[[Line], str]) -> list[tuple[str, Bill, str]]:
    """Each group's bill, with the causes of the cache misses that Jace made in it."""
    causes: dict[str, Counter[str]] = {}
    for line in lines:
        if line.miss and line.miss.by_jace:
            causes.setdefault(key(line), Counter())[line.miss.cause] += 1
    notes = {
        name: "Cache miss: " + "; ".join(f"{cause} ({n} times)" if n > 1 else cause for cause, n in found.items())
        for name, found in causes.items()
    }
    return [(name, bill, notes.get(name, "")) for name, bill in bills_by(lines, key).items()]


def _label(account: Account, kind: str, key: str) -> str:
    if kind != "turn":
        return key
    rewound = "(rewound) " if int(key) in account.rewound else ""
    return one_line(f"{key} {rewound}{account.prompts.get(int(key), '')}", 48)


def _requests(title: str, lines: Sequence[Line], if_none: str, by_cause: bool = False) -> Page:
    rows = []
    for line in lines:
        notes, sign = (["It failed and was sent again."], "failed") if line.failed else ([], "")
        label = f"{line.spent.turn} {line.agent} · {line.spent.model}"
        if miss := line.miss:
            sign, blame = ("jace", "Jace") if miss.by_jace else ("provider", "the provider")
            notes.append(f"Cache miss by {blame}, up to {tokens(miss.tokens)} tokens: {miss.cause}.")
            label = f"{line.spent.turn} {line.agent} · {miss.cause}" if by_cause else label
        rows.append(Row((label, *figures(Bill.of(line.spent))[1:]), note=" ".join(notes), sign=sign))
    whole = added(Bill.of(line.spent) for line in lines)
    text = f"{whole.amount} for {in_words(whole)}." if rows else if_none
    return Page(
        title, (f"Turn, agent, {'cause' if by_cause else 'model'}", *_FIGURES[1:]), rows, text, newest_last=True
    )


async def _project(agent: Agent) -> Page:
    sessions, problems = await agent.feature(Ledger).project()
    folder = agent.config.folder("sessions")

    def build() -> Page:
        models: ByModel = {}
        rows = []
        for name, bills in sorted(sessions.items(), reverse=True):
            models |= {model: models.get(model, Bill()) + bill for model, bill in bills.items()}
            note = "This session." if name == agent.session_id else "" if (folder / name).is_dir() else "Deleted."
            rows.append(Row((name, *figures(added(bills.values()))), f"session {name}", note))
        whole = Row((f"All of {count(len(sessions), 'session')}", *figures(added(models.values()))))
        totals = [whole, *(Row((f"· {model}", *figures(bill))) for model, bill in models.items())] if rows else []
        text = "\n".join(f"Left out: {problem}" for problem in problems) or ("" if rows else _NOTHING)
        return Page("Cost of the project", ("Session", *_FIGURES), [*totals, *rows], text)

    return await asyncio.to_thread(build)


async def _other_session(agent: Agent, name: str, arguments: str) -> Page:
    sessions, _ = await agent.feature(Ledger).project()
    found = [each for each in sessions if name and (each.startswith(name) or each.endswith(name))]
    if len(found) != 1:
        problem = "Several sessions fit" if found else "No session of this project has spent anything under the id"
        raise JaceError(f"{problem} {one_line(name, 60)!r}. /cost project lists them.")
    log = agent.config.folder("sessions") / found[0] / LOG_FILE
    account = await asyncio.to_thread(Account, read_events(log))
    if account.lines:
        shown = _of_session(account, arguments or "turns", f"session {found[0]} ")
        return replace(shown, title=f"Session {found[0]}: {shown.title.lower()}")
    rows = [Row((model, *figures(bill))) for model, bill in sessions[found[0]].items()]
    return Page(f"Session {found[0]}", ("Model", *_FIGURES), rows, "It was deleted, and only its totals are kept.")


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
    shown = replace(shown, text=shown.text or "\n".join(caveats(agent)))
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
        *caveats(agent),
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


async def status_rows(agent: Agent) -> list[tuple[str, str]]:
    bill = added(agent.feature(Ledger).account.by_model.values())
    return [("Cost", in_words(bill) if bill.requests else "")]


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
