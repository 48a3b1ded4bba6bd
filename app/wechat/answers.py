"""The reply to a message: from running it as a prompt or a command, or from the log of a run that was cut off."""

import asyncio
import re
from collections.abc import Iterable
from pathlib import Path

from jace.agent_core import events as ev
from jace.agent_core.commands.command import first_word
from jace.agent_core.errors import JaceError
from jace.agent_core.events.client import CommandInfo, half_width, is_command
from jace.agent_core.events.plain_text import report_text
from jace.agent_core.session import Session
from jace.agent_core.storage.codec import read_events
from jace.agent_core.storage.log import LOG_FILE
from jace.agent_core.text import one_line, printable
from jace.agent_core.text.language import marked, tr
from jace.app.wechat.journal import Begun

_ANY, _BARE = r".*", r""
_OPEN = {
    "audit": _ANY,
    "btw": _ANY,
    "cancel": _BARE,
    "clear": _BARE,
    "compress": _ANY,
    "context": _ANY,
    "cost": r"(?!price).*",  # A price of nothing would lift the spending cap.
    "diff": _ANY,
    "policy": _BARE,
    "review": _ANY,
    "search": _ANY,
    "status": _BARE,
    "tasks": _ANY,
    "tree": _ANY,
}
"""The commands that a message may run, with their arguments. Any other is refused, also one that is added later."""
_CLOSED = marked("{what} is not available over WeChat. /help lists what is.")


def is_cancel(line: str) -> bool:
    return half_width(line).lower() == "/cancel"


async def _run_command(session: Session, line: str) -> str | int:
    """The command's reply, or the id of the message that it sent. Raises `JaceError` if it is unknown or closed."""
    if (line := half_width(line)).startswith("!"):
        raise JaceError(_CLOSED, what=tr("Running a command with !"))
    if line.lower() == "/more":
        return ""  # Its arrival has let the waiting replies go.
    word, arguments = first_word(line)
    command = await session.query("find_command", CommandInfo, name=word[1:] or "help")
    available = await _available(session)
    if command.name == "help":
        lines = (f"/{each.name}: {each.summary}" for each in available)
        return "\n".join(
            [tr("Write to ask about the project, or send:"), tr("/more: Get the replies that wait"), *lines]
        )
    if command not in available:
        raise JaceError(_CLOSED, what=f"/{command.name}")
    if not re.fullmatch(available[command], arguments, re.IGNORECASE | re.DOTALL):
        raise JaceError(_CLOSED, what=tr("/{name} with these arguments", name=command.name))
    result = await session.command(f"/{command.name} {arguments}")
    if result.turn is not None:
        return result.turn
    return report_text(result.report) if result.report else ""


async def _available(session: Session) -> dict[CommandInfo, str]:
    """The commands that may run, with the pattern of their arguments.

    The user's own commands and skills are prompts, whose shell lines pass the gate as the model's do. They are
    compared whole, since the name alone would let a skill called `shell` open the built-in command.
    """
    custom = await session.query("custom_commands", list[CommandInfo])
    commands = await session.query("commands", list[CommandInfo])
    return {each: _OPEN.get(each.name, _ANY) for each in commands if each.name in _OPEN or each in custom}


async def answer(session: Session, message: str) -> str:
    """Run a message and return its reply. Cancelling this stops the work."""
    if not message:
        return tr("Jace reads only text, and voice that WeChat has transcribed.")
    before = (await session.state()).seq
    try:
        sent = await (
            _run_command(session, message) if is_command(message) else session.send(message, when="turn", always=True)
        )
        if isinstance(sent, str):
            return sent
        summary = await session.wait(sent)
    except JaceError as error:
        return printable(error.local)
    except asyncio.CancelledError:
        await session.cancel()
        await session.settle()
        raise
    return _reply(summary, [event async for batch in session.events(before, until="now") for event in batch.events])


def recovered(sessions: Path, begun: Begun, message: str) -> str | None:
    """The reply to a message whose run was cut off. `None` if the log shows that it can still be run."""
    events: list[ev.Event] = []
    started = False
    for event in read_events(sessions / begun.session / LOG_FILE, begun.after):
        events.append(event)
        started = started or isinstance(event, ev.UserMessage | ev.ToolStarted | ev.Spent)
        if isinstance(event, ev.CommandRan):
            return report_text(event.report)
        if isinstance(event, ev.TurnEnded) and event.agent_id == ev.MAIN:
            if started and event.summary.status != "cancelled":
                return _reply(event.summary, events)
            break
    if not started:
        return None
    return tr(
        "Jace was stopped while it worked on “{message}”. Nothing was run again. Ask it to go on.",
        message=one_line(message, 40),
    )


def _reply(summary: ev.Summary, events: Iterable[ev.Event]) -> str:
    denied = dict.fromkeys(
        one_line(f"{tr(event.display.verb)} {event.display.subject}", 80)
        for event in events
        if isinstance(event, ev.ToolFinished) and event.status == "denied"
    )
    ended = tr("The turn failed.") if summary.status == "failed" else tr("The turn stopped.")
    parts = [
        (summary.local_answer or summary.answer).strip(),
        summary.checked,
        summary.reason and f"{ended} {summary.reason}",
        tr("Not allowed over WeChat: {calls}", calls=one_line("; ".join(denied), 400)) if denied else "",
    ]
    return printable("\n\n".join(filter(None, parts))) or tr("Done. The model said nothing.")
