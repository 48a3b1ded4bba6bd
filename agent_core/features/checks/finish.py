"""The end of a turn: the checks run, new failures go back to the model, and what is left decides the outcome."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Sequence

from msgspec.structs import replace

from jace.agent_core.engine.run import Ending
from jace.agent_core.events import Notice, Reminder
from jace.agent_core.events.checks import CheckRow, ChecksReported
from jace.agent_core.events.questions import Confirm
from jace.agent_core.features.checks.consent import listed
from jace.agent_core.features.checks.settings import CheckSettings
from jace.agent_core.features.checks.verification import Verification
from jace.agent_core.text import some_message
from jace.agent_core.text.language import Message, marked, tr
from jace.agent_core.tools.base import RunContext

GoOn = Callable[[], Awaitable[Ending]]
"""Has the model answer what was added to its conversation."""


async def finish(
    verification: Verification, ending: Ending, context: RunContext, go_on: GoOn | None, may_skip: bool
) -> tuple[Ending, ChecksReported]:
    """With `may_skip`, a cancel while the checks run skips them, and the turn ends as it stands."""
    fixes = context.config.table(CheckSettings).fixes if go_on else 0
    await verification.ask()
    while ending.status == "success" and not verification.findings.why_not_run:
        try:
            feedback = await verification.run()
        except asyncio.CancelledError:
            if not may_skip:
                raise
            verification.findings.why_not_run = Message("skipped")
            break
        if not (feedback and fixes and go_on):
            break
        fixes -= 1
        context.emit(Notice(text=tr("The checks failed, so the model is asked to fix them.")))
        context.emit(Reminder(topic="checks", text=feedback))
        verification.record.acted = False
        further = await go_on()
        ending = replace(further, answer=further.answer or ending.answer)
        # A model that has tried nothing would say the same again.
        fixes, verification.record.acted = fixes if verification.record.acted else 0, True
        await verification.find_again()
        if ending.status == "success":
            await verification.ask()
    taken = await verification.taken_away() if ending.status == "success" else []
    if taken and context.asker.attended:
        text = f"{listed(taken)}\n\n{tr('With a no, the turn has failed, and /undo takes it back.')}"
        title = tr("This turn removed checks, or most of their tests. Did you want that?")
        answer = await context.asker.ask(Confirm(topic="removal", title=title, text=text, personal=True), context.emit)
        verification.findings.removal_agreed = answer.choice == "yes"
    report = await verification.report()
    if ending.status == "success" and (rows := [row for row in report.rows if row.blocks]):
        ending = Ending("failed", ending.answer, _reason(rows, {check.command for check in taken}))
    return ending, report


def _reason(rows: Sequence[CheckRow], taken: Collection[str]) -> Message:
    reasons = {
        "failed": marked("{names} did not pass."),
        "taken": marked(
            "The turn took away {names}, or tests of it. If you want that, name other checks with --check."
        ),
        "stopped": marked("{names} stops at an old failure, so nothing shows that the changes work."),
    }
    names = defaultdict[str, list[str]](list)
    for row in rows:
        names["taken" if row.command in taken else "stopped" if row.inconclusive else "failed"].append(row.name)
    return Message.joined(" ", (Message(reasons[kind], names=some_message(each, 5)) for kind, each in names.items()))
