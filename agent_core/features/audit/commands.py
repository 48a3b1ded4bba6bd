"""`/audit`: the latest risky calls."""

import asyncio
import re

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, said
from jace.agent_core.errors import JaceError
from jace.agent_core.events.data import encode
from jace.agent_core.events.display import Report
from jace.agent_core.features.audit.audit_log import Record, latest
from jace.agent_core.text import local_duration, one_line
from jace.agent_core.text.language import marked, plural, tr, tr_as
from jace.agent_core.text.stored_english import retranslated

_WORDS = (
    marked("allow"),
    marked("deny"),
    marked("error"),
    marked("policy"),
    marked("rule"),
    marked("mode"),
    marked("hook"),
    marked("user"),
    marked("flag"),
    marked("nobody"),
)
"""The outcomes and approvers that records have."""


async def audit(agent: Agent, number: str) -> Outcome:
    if number and not (re.fullmatch(r"\d{1,9}", number) and int(number)):
        raise JaceError("/audit takes the number of calls to show, such as 20, not {number!r}.", number=number)
    folder = agent.config.folder("audit")
    wanted = int(number or agent.config.settings.permissions.audit_shown)
    records, damaged = await asyncio.to_thread(latest, folder, wanted)
    text = tr("The audit is in {folder}.", folder=folder) + (
        tr(" Passed over {lines}.", lines=plural("{n} damaged line", "{n} damaged lines", damaged)) if damaged else ""
    )
    if not records:
        return said(tr("No risky call has been recorded yet. {text}", text=text))
    columns = (tr_as("moment", "Time"), tr("Outcome"), tr("Call"), tr("By"), tr("Took"), tr("Reason"))
    title = plural(
        "The last {n} risky call, in all projects", "The last {n} risky calls, in all projects", len(records)
    )
    return Outcome(Report(title=title, columns=columns, rows=tuple(map(_row, records)), text=text))


def _word(stored: str) -> str:
    return tr(stored) if stored in _WORDS else stored


def _row(record: Record) -> tuple[str, ...]:
    arguments = record.arguments
    edits = arguments.get("edits") if record.tool == "edit_file" else None
    paths = [arguments.get("path"), *(edit.get("path") for edit in (edits if isinstance(edits, list) else ()))]
    named = ", ".join(dict.fromkeys(str(path) for path in paths if path))
    subject = arguments.get("command") or named or encode(arguments).decode()
    return (
        record.time[5:19].replace("T", " "),
        _word(record.outcome),
        one_line(f"{record.tool} {subject}", 70),
        _word(record.approver),
        local_duration(record.duration_ms / 1000),
        one_line(retranslated(record.reason), 100),
    )


COMMANDS = (Command("audit", "Show the latest risky calls", audit, "[N]", topic="Permissions"),)
