"""A task's diff."""

from jace.agent_core.commands.command import Outcome
from jace.app.tui.app import JaceApp
from jace.widgets.plan.changes import ChangesPager


async def show(app: JaceApp, outcome: Outcome) -> None:
    if report := outcome.report:
        await app.push_screen(ChangesPager(report.title, report.text, outcome.data[1], app.palette))
