"""A task's transcript: a tab for each of its attempts and reviews."""

from jace.agent_core.commands.command import Outcome
from jace.agent_core.events.board import Node
from jace.app.tui.app import JaceApp
from jace.app.tui.panels.agents import drawer


async def show(app: JaceApp, outcome: Outcome) -> None:
    node: Node = outcome.data
    if node.agents:
        start = node.worker if node.worker in node.agents else node.agents[-1]
        await app.push_screen(drawer(app, start, f"Task {node.task.id}: {node.task.title}", node.agents))
    elif outcome.report:
        app.transcript.show(outcome.report)
