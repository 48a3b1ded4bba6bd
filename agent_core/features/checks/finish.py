"""The end of a turn: the checks run, new failures go back to the model, and what is left decides the outcome."""

import asyncio
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from jace.agent_core.engine.run import Ending
from jace.agent_core.events import Notice, Reminder
from jace.agent_core.events.checks import ChecksReported
from jace.agent_core.features.checks.consent import refusal
from jace.agent_core.features.checks.settings import CheckSettings
from jace.agent_core.features.checks.verification import Verification
from jace.agent_core.text import some_message
from jace.agent_core.text.language import Message, tr
from jace.agent_core.tools.base import RunContext

GoOn = Callable[[], Awaitable[Ending]]
"""Has the model answer what was added to its conversation."""


async def finish(
    verification: Verification, ending: Ending, context: RunContext, go_on: GoOn | None, may_skip: bool
) -> tuple[Ending, ChecksReported]:
    """With `may_skip`, a cancel while the checks run skips them, and the turn ends as it stands."""
    fixes = context.config.table(CheckSettings).fixes if go_on else 0
    if verification.checks:
        verification.why_not_run = await refusal(verification.checks, context)
    while ending.status == "success" and not verification.why_not_run:
        try:
            feedback = await verification.run()
        except asyncio.CancelledError:
            if not may_skip:
                raise
            verification.why_not_run = tr("skipped")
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
    report = await verification.report()
    if ending.status == "success" and (names := [row.name for row in report.rows if row.blocks]):
        ending = Ending("failed", ending.answer, Message("{names} did not pass.", names=some_message(names, 5)))
    return ending, report
