"""Events and reports as lines of plain text, with no control codes."""

import shlex
from itertools import zip_longest
from unicodedata import east_asian_width

from jace.agent_core import events as ev
from jace.agent_core.events.context import Compacted, ForkStarted
from jace.agent_core.events.display import Report, with_local_notes
from jace.agent_core.events.plan_text import PlanNarrator, TaskUpdate, heading, plan_text
from jace.agent_core.events.progress import LEVELS, STATUSES, call_title
from jace.agent_core.events.questions import Approval, PlanReview
from jace.agent_core.events.search import IndexProgress
from jace.agent_core.text import local_duration, one_line, printable, tokens
from jace.agent_core.text.language import marked, plural, tr

_WIDEST_COLUMN = 72
_CALL_ENDS = {
    "ok": marked("ok"),
    "error": marked("error"),
    "denied": marked("denied"),
    "skipped": marked("skipped"),
    "cancelled": marked("cancelled"),
    "interrupted": marked("interrupted"),
}


def report_text(report: Report) -> str:
    rows = [[one_line(cell, 2000) for cell in row] for row in (report.columns, *report.rows) if row]
    sizes = [list(map(_width, column)) for column in zip_longest(*rows, fillvalue="")]
    # One very long cell sticks out of its own row, so that it does not widen all the others.
    widths = [max((size for size in column if size <= _WIDEST_COLUMN), default=0) for column in sizes]
    table = [
        ("\n" if len(row) == 1 < len(widths) else "")
        + "  ".join(cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=False)).rstrip()
        for row in rows
    ]
    return printable("\n".join(part for part in (report.title, *table, report.text) if part))


def progress_line(event: ev.Event) -> str:
    """One line on an event for someone who watches a run. It is empty for most events."""
    match event:
        case ev.ToolStarted() if event.effect == "shell":
            return f"{call_title(event.display)} ..."
        case ev.ToolFinished():
            status = tr(_CALL_ENDS[event.status])
            edit_failed = event.status == "error" and event.display.kind == "diff"
            if event.status == "ok" or (event.display.note and not edit_failed):
                return f"[{status}] {call_title(event.display)}  {one_line(event.display.note)}".rstrip()
            why = with_local_notes(event.local_text or event.text, event.local_notes)
            return f"[{status}] {call_title(event.display)}: {one_line(why, 300)}"
        case ev.UserMessage():
            return "\n".join(tr("Attached {source}", source=one_line(item.source)) for item in event.attachments)
        case IndexProgress(begins=True):
            return one_line(event.text)
        case ev.Retrying():
            plan = tr(
                "Retry {attempt} of {attempts} in {wait}." if event.delay else "Retry {attempt} of {attempts}.",
                attempt=event.attempt,
                attempts=event.attempts,
                wait=local_duration(event.delay),
            )
            return f"{one_line(event.reason, 300)} {plan}"
        case Compacted():
            return tr(
                "Compressed the conversation from {before} to {after} tokens.",
                before=tokens(event.before),
                after=tokens(event.after),
            )
        case ev.Notice():
            return printable(event.text if event.level == "info" else f"{tr(LEVELS[event.level])}: {event.text}")
    return ""


def running_line(event: ev.Event) -> str:
    """A line on a slow command. It is only for a terminal, since whether it comes depends on the machine's speed."""
    if isinstance(event, ev.CommandRunning) and event.active:
        return tr("Running {subject}", subject=one_line(event.line, 60)) + " ..."
    return ""


class Narration:
    """Turns a session's events into progress lines, with a plan's progress but not its workers' ordinary steps."""

    def __init__(self, *, unattended: bool = False) -> None:
        """Set `unattended` if no dialogue will show a plan that is up for review."""
        self._plans = PlanNarrator()
        self._unattended = unattended
        self._forks: set[str] = set()

    def line(self, event: ev.Event) -> str:
        if isinstance(event, ForkStarted):
            self._forks.add(event.id)
        told = self._plans.tell(event)
        if isinstance(told, TaskUpdate):
            note = f": {one_line(told.note, 300)}" if told.troubled and told.note else ""
            return f"[{told.word}] {told.subject}  {told.facts}".rstrip() + note
        if told:
            return f"{heading(told)}\n{plan_text(told.tasks)}"
        if self._unattended and isinstance(event, ev.QuestionAsked) and isinstance(event.question, PlanReview):
            plan = plan_text(event.question.tasks, event.question.finished, expanded=True)
            return tr("Proposed plan:\n{plan}\nTo run it, add --yes", plan=plan)
        line, roster = progress_line(event), self._plans.roster
        if not line or event.agent_id == ev.MAIN:
            return line
        member = roster.members.get(event.agent_id)
        quiet = member.role != "sub-agent" if member else event.agent_id in self._forks
        refused = isinstance(event, ev.ToolFinished) and event.status == "denied"
        return (
            ""
            if quiet and not (refused or isinstance(event, ev.Retrying))
            else f"{roster.name(event.agent_id)}: {line}"
        )


def allowing_flags(approval: Approval) -> str:
    if approval.leaves_sandbox:
        return tr("Only a person can let a command out of the sandbox, and --yes cannot. Use another permissions.mode.")
    rules = " ".join(f"--allow {shlex.quote(rule)}" for rule in approval.rules)
    return printable(tr("To allow it, add {rules}, or --yes", rules=rules) if rules else tr("To allow it, add --yes"))


def summary_line(summary: ev.Summary) -> str:
    counts = [
        plural("{n} step", "{n} steps", summary.steps),
        plural("{n} tool call", "{n} tool calls", summary.tool_calls),
    ]
    return " · ".join([tr(STATUSES[summary.status]), *counts, *summary.figures()])


def _width(text: str) -> int:
    return sum(2 if east_asian_width(character) in "WF" else 1 for character in text)
