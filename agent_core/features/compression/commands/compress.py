"""`/compress` and `/fork`."""

from typing import Literal

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, said
from jace.agent_core.context.size import size
from jace.agent_core.engine.runner import Assignment
from jace.agent_core.errors import JaceError
from jace.agent_core.events import Spent
from jace.agent_core.events.context import ForkEnded, ForkStarted
from jace.agent_core.events.display import Report
from jace.agent_core.features.compression.feature import Compression
from jace.agent_core.features.compression.summaries import breaker_is_open
from jace.agent_core.text import duration, money, one_line, tokens

LEVELS: tuple[Literal["micro", "summary", "full"], ...] = ("micro", "summary", "full")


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
)
