"""`/audit`: the latest risky calls."""

import asyncio
import re

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, said
from jace.agent_core.errors import JaceError
from jace.agent_core.events.data import encode
from jace.agent_core.events.display import Report
from jace.agent_core.features.audit.audit_log import Record, latest
from jace.agent_core.text import count, duration, one_line


async def audit(agent: Agent, number: str) -> Outcome:
    if number and not (re.fullmatch(r"\d{1,9}", number) and int(number)):
        raise JaceError(f"/audit takes the number of calls to show, such as 20, not {number!r}.")
    folder = agent.config.folder("audit")
    wanted = int(number or agent.config.settings.permissions.audit_shown)
    records, damaged = await asyncio.to_thread(latest, folder, wanted)
    text = f"The audit is in {folder}." + (f" Passed over {count(damaged, 'damaged line')}." if damaged else "")
    if not records:
        return said(f"No risky call has been recorded yet. {text}")
    columns = ("Time", "Outcome", "Call", "By", "Took", "Reason")
    title = f"The last {count(len(records), 'risky call')}, in all projects"
    return Outcome(Report(title=title, columns=columns, rows=tuple(map(_row, records)), text=text))


def _row(record: Record) -> tuple[str, ...]:
    arguments = record.arguments
    edits = arguments.get("edits") if record.tool == "edit_file" else None
    paths = [arguments.get("path"), *(edit.get("path") for edit in (edits if isinstance(edits, list) else ()))]
    named = ", ".join(dict.fromkeys(str(path) for path in paths if path))
    subject = arguments.get("command") or named or encode(arguments).decode()
    return (
        record.time[5:19].replace("T", " "),
        record.outcome,
        one_line(f"{record.tool} {subject}", 70),
        record.approver,
        duration(record.duration_ms / 1000),
        one_line(record.reason, 100),
    )


COMMANDS = (Command("audit", "Show the latest risky calls", audit, "[N]", topic="Permissions"),)
