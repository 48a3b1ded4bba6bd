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
from jace.agent_core.events.ledger import Bill, added, purpose_name
from jace.agent_core.events.panels import COST_VIEWS, Chart, CostPage
from jace.agent_core.features.ledger.account import Account, ByModel, Line, bills_by
from jace.agent_core.features.ledger.feature import Ledger
from jace.agent_core.settings.save import save
from jace.agent_core.storage.codec import read_events
from jace.agent_core.storage.log import LOG_FILE
from jace.agent_core.text import local_money, one_line, tokens
from jace.agent_core.text.language import Message, marked, plural, tr

HOW_TO_PRICE = marked(
    "/cost price INPUT OUTPUT [CACHED [WRITTEN]] [CURRENCY] sets the current model's, for a million tokens."
)

_FIGURES = (marked("Requests"), marked("Input"), marked("Cached"), marked("Written"), marked("Output"), marked("Cost"))
_KEYS: dict[str, Callable[[Line], str]] = {
    "turn": lambda line: str(line.spent.turn),
    "model": lambda line: line.model,
    "agent": lambda line: line.agent,
}
_KINDS = {"turn": marked("turn"), "model": marked("model"), "agent": marked("agent")}
_COLUMNS = {"turn": marked("Turn"), "model": marked("Model"), "agent": marked("Agent")}
_ONE = {"turn": marked("Turn {name}"), "model": marked("Model {name}"), "agent": marked("Agent {name}")}
_IN_OVERVIEW = {"turn": marked("turn {name}"), "model": marked("model {name}"), "agent": marked("agent {name}")}
_NOTHING = marked("No request has been made yet, so nothing was spent.")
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
    return f"{bill.requests:,}", *counts, bill.local_amount


def in_words(bill: Bill, number: Callable[[int], str] = "{:,}".format) -> str:
    usage, about = bill.usage, "~" if bill.usage.estimated else ""
    return plural(
        "{n} request: {input} in ({cached} cached, {written} written), {output} out",
        "{n} requests: {input} in ({cached} cached, {written} written), {output} out",
        bill.requests,
        input=about + number(usage.input),
        cached=number(usage.cached),
        written=number(usage.cache_write),
        output=about + number(usage.output),
    )


def caveats(agent: Agent) -> list[str]:
    """Notes to show beside any total: the cap, and the prices that are missing."""
    ledger, lines = agent.feature(Ledger), []
    if step := agent.config.settings.limits.max_cost:
        own = ledger.cap.own
        cap = own.as_money(own.spending.limit(step))
        lines.append(
            tr(
                "The spending cap is {cap}, and this run of Jace has spent {local_amount}.",
                cap=cap,
                local_amount=own.spending.bill.local_amount,
            )
        )
    if unpriced := [model for model, bill in ledger.account.by_model.items() if bill.unpriced]:
        lines.append(
            tr(
                "Price unknown: {unpriced}. {how_to_price}",
                unpriced=one_line(", ".join(unpriced)),
                how_to_price=Message(HOW_TO_PRICE),
            )
        )
    return lines


def chart(account: Account) -> Chart:
    """A chart of each turn's cost where the costs can be compared, and else of its tokens."""
    turns = bills_by(account.lines, _KEYS["turn"])
    whole = added(turns.values())
    missed = {_KEYS["turn"](line) for line in account.lines if line.miss and line.miss.by_jace}
    if len(whole.cost) == 1 and not whole.unpriced and any(whole.cost.values()):
        values = [sum(bill.cost.values()) for bill in turns.values()]
        caption = tr("Cost by turn, up to {cost}", cost=local_money(dict.fromkeys(whole.cost, max(values))))
    else:
        values = [bill.usage.input + bill.usage.output for bill in turns.values()]
        caption = tr("Tokens by turn, up to {tokens}", tokens=tokens(int(max(values, default=0))))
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
            raise JaceError(
                "No request belongs to the {kind} {name}. /cost {view}s lists them.",
                kind=Message(_KINDS[view]),
                name=one_line(name, 60),
                view=view,
            )
        return _requests(tr(_ONE[view], name=name), lines, tr(_NOTHING))
    if (kind := view.removesuffix("s")) in _KEYS and not name:
        rows = [
            Row((_label(account, kind, key), *figures(bill)), f"{prefix}{kind} {key}", note, "jace" if note else "")
            for key, bill, note in _grouped(account.lines, _KEYS[kind])
        ]
        return Page(
            tr("Cost by {kind}", kind=tr(_KINDS[kind])),
            (tr(_COLUMNS[kind]), *map(tr, _FIGURES)),
            rows,
            "" if rows else tr(_NOTHING),
            kind == "turn",
        )
    if view == "misses" and not name:
        missed = [line for line in account.lines if line.miss]
        return _requests(
            tr("Cache misses"), missed, tr("No request has missed the cache, first ones apart."), by_cause=True
        )
    if view == "requests" and not name:
        return _requests(tr("Requests"), account.lines, tr(_NOTHING))
    raise JaceError(
        "/cost takes {cost_views}, turn N, model NAME, agent NAME, session ID or price.",
        cost_views=", ".join(COST_VIEWS),
    )


def _grouped(lines: Sequence[Line], key: Callable[[Line], str]) -> list[tuple[str, Bill, str]]:
    """Each group's bill, with the causes of the cache misses that Jace made in it."""
    causes: dict[str, Counter[str]] = {}
    for line in lines:
        if line.miss and line.miss.by_jace:
            causes.setdefault(key(line), Counter())[line.miss.why.local] += 1
    notes = {
        name: tr(
            "Cache miss: {causes}",
            causes="; ".join(
                tr("{cause} ({n} times)", cause=cause, n=n) if n > 1 else cause for cause, n in found.items()
            ),
        )
        for name, found in causes.items()
    }
    return [(name, bill, notes.get(name, "")) for name, bill in bills_by(lines, key).items()]


def _agent_name(agent: str) -> str:
    purpose = agent.removesuffix(" forks")
    return agent if purpose == agent else tr("{purpose} forks", purpose=purpose_name(purpose))


def _row_name(row: Row) -> str:
    """What a row of the overview stands for: `turn 3`, `agent main`."""
    kind, _, name = row.opens.partition(" ")
    return tr(_IN_OVERVIEW[kind], name=_agent_name(name) if kind == "agent" else name)


def _label(account: Account, kind: str, key: str) -> str:
    if kind != "turn":
        return _agent_name(key) if kind == "agent" else key
    rewound = tr("(rewound) ") if int(key) in account.rewound else ""
    return one_line(f"{key} {rewound}{account.prompts.get(int(key), '')}", 48)


def _requests(title: str, lines: Sequence[Line], if_none: str, by_cause: bool = False) -> Page:
    rows = []
    for line in lines:
        notes, sign = ([tr("It failed and was sent again.")], "failed") if line.failed else ([], "")
        label = f"{line.spent.turn} {_agent_name(line.agent)} · {line.spent.model}"
        if miss := line.miss:
            sign, blame = ("jace", "Jace") if miss.by_jace else ("provider", tr("the provider"))
            notes.append(
                tr(
                    "Cache miss by {blame}, up to {tokens} tokens: {local}.",
                    blame=blame,
                    tokens=tokens(miss.tokens),
                    local=miss.why.local,
                )
            )
            label = f"{line.spent.turn} {_agent_name(line.agent)} · {miss.why.local}" if by_cause else label
        rows.append(Row((label, *figures(Bill.of(line.spent))[1:]), note=" ".join(notes), sign=sign))
    whole = added(Bill.of(line.spent) for line in lines)
    text = (
        tr("{local_amount} for {in_words}.", local_amount=whole.local_amount, in_words=in_words(whole))
        if rows
        else if_none
    )
    return Page(
        title,
        (tr("Turn, agent, cause" if by_cause else "Turn, agent, model"), *map(tr, _FIGURES[1:])),
        rows,
        text,
        newest_last=True,
    )


async def _project(agent: Agent) -> Page:
    sessions, problems = await agent.feature(Ledger).project()
    folder = agent.config.folder("sessions")

    def build() -> Page:
        models: ByModel = {}
        rows = []
        for name, bills in sorted(sessions.items(), reverse=True):
            models |= {model: models.get(model, Bill()) + bill for model, bill in bills.items()}
            kept = (folder / name).is_dir() or "-index-" in name  # `jace index` has bills, and no session.
            note = tr("This session.") if name == agent.session_id else "" if kept else tr("Deleted.")
            rows.append(Row((name, *figures(added(bills.values()))), f"session {name}", note))
        whole = Row(
            (
                tr("All of {sessions}", sessions=plural("{n} session", "{n} sessions", len(sessions))),
                *figures(added(models.values())),
            )
        )
        totals = [whole, *(Row((f"· {model}", *figures(bill))) for model, bill in models.items())] if rows else []
        text = "\n".join(tr("Left out: {problem}", problem=problem) for problem in problems) or (
            "" if rows else tr(_NOTHING)
        )
        return Page(tr("Cost of the project"), (tr("Session"), *map(tr, _FIGURES)), [*totals, *rows], text)

    return await asyncio.to_thread(build)


async def _other_session(agent: Agent, name: str, arguments: str) -> Page:
    sessions, _ = await agent.feature(Ledger).project()
    found = [each for each in sessions if name and (each.startswith(name) or each.endswith(name))]
    if len(found) != 1:
        raise JaceError(
            tr("Several sessions fit {name!r}. /cost project lists them.")
            if found
            else tr("No session of this project has spent anything under the id {name!r}. /cost project lists them."),
            name=one_line(name, 60),
        )
    log = agent.config.folder("sessions") / found[0] / LOG_FILE
    account = await asyncio.to_thread(Account, read_events(log))
    if account.lines:
        shown = _of_session(account, arguments or "turns", f"session {found[0]} ")
        return replace(shown, title=tr("Session {id}: {title}", id=found[0], title=shown.title.lower()))
    rows = [Row((model, *figures(bill))) for model, bill in sessions[found[0]].items()]
    return Page(
        tr("Session {found}", found=found[0]),
        (tr("Model"), *map(tr, _FIGURES)),
        rows,
        tr("It was deleted, and only its totals are kept."),
    )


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
    return CostPage(page=shown, total=whole.local_amount, usage=in_words(whole, tokens), chart=chart(account))


async def _overview(agent: Agent) -> Report:
    ledger, turns = agent.feature(Ledger), await _charted_turns(agent)
    sessions, problems = await ledger.project()
    project = added(bill for bills in sessions.values() for bill in bills.values())
    recent = turns.rows[-_RECENT_TURNS:]
    parts = [*(await page(agent, "models")).rows, *(await page(agent, "agents")).rows, *recent]
    rows = [
        Row((tr("This session"), *figures(added(ledger.account.by_model.values())), "")),
        *(Row((f"· {_row_name(row)}", *row.cells[1:], "")[: len(turns.columns)]) for row in parts),
        Row(
            (
                tr("Project, {sessions}", sessions=plural("{n} session", "{n} sessions", len(sessions))),
                *figures(project),
                "",
            )
        ),
    ]
    return Page(tr("Cost"), ("", *turns.columns[1:]), rows).report(
        *(tr("{turn}. {note}.", turn=_row_name(row).capitalize(), note=row.note) for row in recent if row.note),
        *caveats(agent),
        *(tr("Left out: {problem}", problem=problem) for problem in problems),
        tr("More: /cost {cost_views}, turn N, model NAME, agent NAME or session ID.", cost_views="|".join(COST_VIEWS)),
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
        raise JaceError(
            "Give two to four prices, as in /cost price 2 8 0.5 CNY. {how_to_price}", how_to_price=Message(HOW_TO_PRICE)
        )
    table = endpoint.name if endpoint.name in agent.config.settings.models else endpoint.model
    values = {**dict.fromkeys(_PRICES), **dict(zip(_PRICES, amounts, strict=False)), "currency": currency}
    changes = {("models", table, key): value for key, value in values.items()}
    agent.configure(await asyncio.to_thread(save, agent.config, changes), endpoint.name)
    saved = tr(
        "The prices of {name} are saved in {file}. They hold from the next request.",
        name=endpoint.name,
        file=agent.config.file,
    )
    if earlier := agent.feature(Ledger).price_earlier_requests():
        saved += "\n" + plural(
            "They also apply to {n} earlier request that had no price.",
            "They also apply to {n} earlier requests that had no price.",
            earlier,
        )
    return said(saved)


async def status_rows(agent: Agent) -> list[tuple[str, str]]:
    bill = added(agent.feature(Ledger).account.by_model.values())
    return [(tr("Cost"), f"{bill.local_amount} · {in_words(bill)}" if bill.requests else "")]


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
