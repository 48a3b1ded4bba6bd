"""What a message is answered with: by running it, or from the log of a run that was cut off."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from jace.agent_core import events as ev
from jace.agent_core.agent import Agent
from jace.agent_core.errors import JaceError
from jace.agent_core.events.client import is_command
from jace.agent_core.events.plain_text import report_text
from jace.agent_core.storage.codec import read_events
from jace.agent_core.storage.log import LOG_FILE
from jace.agent_core.text import one_line, printable
from jace.app.wechat.commands import run_remotely
from jace.app.wechat.journal import Begun


async def answer(agent: Agent, message: str) -> str:
    if not message:
        return "Jace reads only text, and voice that WeChat has transcribed."
    mode = ""
    try:
        if is_command(message):
            outcome = await run_remotely(agent, message)
            if not outcome.prompt:
                return report_text(outcome.report) if outcome.report else ""
            message, mode = outcome.prompt, outcome.mode
        with agent.events() as events:
            summary = await agent.send(message, mode)
            return _told(summary, chain.from_iterable(iter(events.ready, [])))
    except JaceError as error:
        return printable(str(error))


def recovered(sessions: Path, begun: Begun, message: str) -> str | None:
    """`None` if the log shows that nothing was done for the message, so that it can still be run."""
    events: list[ev.Event] = []
    started = False
    for event in read_events(sessions / begun.session / LOG_FILE, begun.after):
        events.append(event)
        started = started or isinstance(event, ev.UserMessage | ev.ToolStarted | ev.Spent)
        if isinstance(event, ev.CommandRan):
            return report_text(event.report)
        if isinstance(event, ev.TurnEnded) and event.agent_id == ev.MAIN:
            if started and event.summary.status != "cancelled":
                return _told(event.summary, events)
            break
    if not started:
        return None
    return f"Jace was stopped while it worked on “{one_line(message, 40)}”. Nothing was run again. Ask it to go on."


def _told(summary: ev.Summary, events: Iterable[ev.Event]) -> str:
    denied = dict.fromkeys(
        one_line(f"{event.display.verb} {event.display.subject}", 80)
        for event in events
        if isinstance(event, ev.ToolFinished) and event.status == "denied"
    )
    parts = [
        summary.answer.strip(),
        summary.reason and f"The turn {'failed' if summary.status == 'failed' else 'stopped'}. {summary.reason}",
        f"Not allowed over WeChat: {one_line('; '.join(denied), 400)}" if denied else "",
    ]
    return printable("\n\n".join(filter(None, parts))) or "Done. The model said nothing."
