"""What `jace eval` prints: the plan before it spends, and the results as a table or as JSON."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import reduce
from statistics import fmean
from typing import Any

from jace.agent_core.events.display import Report
from jace.agent_core.events.ledger import add_costs
from jace.agent_core.events.plain_text import report_text
from jace.agent_core.features.evaluation.attempts import Attempt, Result, most_steps
from jace.agent_core.features.evaluation.tasks import REJECTIONS, Rejection
from jace.agent_core.llm import catalogue
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.settings.config import Config
from jace.agent_core.text import local_duration, local_money, money, revealed, tokens
from jace.agent_core.text.language import marked, plural, tr

_Z = 1.96
_COLUMNS = (
    marked("Model"),
    marked("Solved"),
    marked("95% interval"),
    marked("Steps"),
    marked("Tokens"),
    marked("Cost"),
    marked("Time"),
    marked("Cost a solve"),
)


def left_out(rejected: Mapping[Rejection, int]) -> str:
    return tr(", ").join(tr(REJECTIONS[why], n=number) for why, number in Counter(rejected).most_common())


def plan(
    attempts: Sequence[Attempt], models: Sequence[Endpoint], commands: Sequence[str], config: Config, sandbox: str
) -> str:
    waiting = sum(each.result.solved is None for each in attempts)
    kept = tr("; {n} more are kept from an earlier run", n=len(attempts) - waiting) if waiting < len(attempts) else ""
    cap, price = config.settings.limits.max_cost, catalogue.price_of(models[0])
    rows = [
        *((tr("Model"), tr("{what}: {said}", what=model.name, said=_price(model))) for model in models),
        *((tr("Tests"), revealed(command)) for command in commands),
        (
            tr("Attempts"),
            tr("{n}, each of up to {steps}", n=waiting, steps=plural("{n} step", "{n} steps", most_steps(config)))
            + kept,
        ),
        (
            tr("Cap"),
            (money({price.currency: cap}) if price else f"{cap:g}") if cap else tr("none; --max-cost sets one"),
        ),
        (tr("Sandbox"), sandbox),
    ]
    return report_text(Report(rows=tuple(rows)))


def table(results: Sequence[Result]) -> str:
    rows = []
    for model in dict.fromkeys(result.model for result in results):
        if not (judged := [each for each in results if each.model == model and each.solved is not None]):
            rows.append((model, "0/0", *["-"] * (len(_COLUMNS) - 2)))
            continue
        solved = sum(bool(each.solved) for each in judged)
        low, high = interval(solved, len(judged))
        costs = [each.cost for each in judged if each.cost is not None]
        cost = reduce(add_costs, costs) if costs else None
        rows.append(
            (
                model,
                f"{solved}/{len(judged)} {solved / len(judged):4.0%}",
                tr("{low:.0%} to {high:.0%}", low=low, high=high),
                f"{fmean(each.steps for each in judged):.1f}",
                tokens(round(fmean(each.usage.input + each.usage.output for each in judged))),
                _share(cost, len(judged)),
                local_duration(fmean(each.seconds for each in judged)),
                _share(cost, solved) if solved else "-",
            )
        )
    return report_text(
        Report(
            columns=tuple(map(tr, _COLUMNS)),
            rows=tuple(rows),
            text=tr("Steps, tokens, cost and time are averages for a task."),
        )
    )


def as_json(results: Sequence[Result]) -> dict[str, Any]:
    """The fields that scripts rely on. An attempt with no verdict is kept apart, so that it lowers no score."""

    def fields(result: Result) -> dict[str, Any]:
        usage = result.usage
        return {
            "commit": result.commit,
            "model": result.model,
            "solved": result.solved,
            "steps": result.steps,
            "usage": {"input": usage.input, "cached": usage.cached, "output": usage.output},
            "cost": result.cost,
            "seconds": result.seconds,
        } | ({"reason": result.reason} if result.reason else {})

    unfinished = [fields(each) for each in results if each.solved is None]
    judged = [fields(each) for each in results if each.solved is not None]
    return {"tasks": judged} | ({"unfinished": unfinished} if unfinished else {})


def interval(solved: int, tasks: int) -> tuple[float, float]:
    """Wilson's 95% interval, which holds for few tasks and for a score of 0% or 100%."""
    middle = (solved + _Z**2 / 2) / (tasks + _Z**2)
    spread = _Z / (tasks + _Z**2) * math.sqrt(solved * (tasks - solved) / tasks + _Z**2 / 4)
    return max(0.0, middle - spread), min(1.0, middle + spread)


def _share(cost: dict[str, float] | None, parts: int) -> str:
    return local_money(cost and {currency: amount / parts for currency, amount in cost.items()})


def _price(model: Endpoint) -> str:
    if not (price := catalogue.price_of(model)):
        return tr("its price is unknown")
    sent, received = money({price.currency: price.input}), money({price.currency: price.output})
    return tr("{sent} in, {received} out, a million tokens", sent=sent, received=received)
