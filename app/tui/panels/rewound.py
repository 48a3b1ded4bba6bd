"""After /rewind, the message that was taken back waits in the prompt, to be changed and sent again."""

from jace.agent_core.commands.command import Outcome
from jace.agent_core.events import CommandRan
from jace.app.tui.app import JaceApp


async def show(app: JaceApp, outcome: Outcome) -> None:
    # Through the bus, so that it comes after the rewind, which clears the end of the transcript.
    if outcome.report:
        app.agent.emit(CommandRan(line="/rewind", report=outcome.report))
    app.composer.insert(outcome.data)
