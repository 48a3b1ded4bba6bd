"""Follows `/sidebar`, `/statusbar` and `/mouse`."""

from jace.agent_core.commands.command import Outcome
from jace.app.tui.app import JaceApp


async def show(app: JaceApp, outcome: Outcome) -> None:
    setting, wanted, caveat = outcome.data
    await app.arrangement.switch(setting, wanted)
    if caveat:
        app.show_error(caveat)
