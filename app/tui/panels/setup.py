"""Connecting a model."""

from jace.agent_core.commands.command import Outcome
from jace.app.tui.app import JaceApp
from jace.app.tui.setup.screen import SetupScreen


async def show(app: JaceApp, outcome: Outcome) -> None:
    if not isinstance(app.screen, SetupScreen):
        await app.push_screen(SetupScreen(app.agent))
