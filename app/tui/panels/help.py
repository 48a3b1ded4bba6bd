"""/help on the full screen, where only the end of a long list is in view. So it ends with all the names."""

from msgspec.structs import replace

from jace.agent_core.commands.command import Outcome
from jace.agent_core.commands.dispatch import listed
from jace.agent_core.events import CommandRan
from jace.agent_core.events.client import by_topic
from jace.app.tui.app import JaceApp


async def show(app: JaceApp, outcome: Outcome) -> None:
    assert outcome.report
    groups = by_topic(listed(app.agent)).items()
    names = [(topic, " ".join(f"/{command.name}" for command in group)) for topic, group in groups]
    more = ("/help COMMAND", f"Its arguments. {app.keymap.label('app.page_up')} shows what each one does")
    rows = (*outcome.report.rows, ("At a glance",), *names, more)
    app.agent.emit(CommandRan(line="/help", report=replace(outcome.report, rows=rows)))
