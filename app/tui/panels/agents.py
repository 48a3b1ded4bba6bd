"""The drawer of the agents' transcripts."""

import asyncio
from collections.abc import AsyncGenerator, Sequence

from jace.agent_core.commands.command import Outcome
from jace.agent_core.events import Event
from jace.app.tui.app import JaceApp
from jace.widgets.agents.drawer import Drawer


def drawer(app: JaceApp, start: str, title: str = "Agents", only: Sequence[str] | None = None) -> Drawer:
    async def replay() -> AsyncGenerator[Sequence[Event], None]:
        with app.agent.events(after=0) as subscription:
            while batch := await subscription.batch():
                yield batch
                # A backlog is always ready, so reading it would never let the screen draw.
                await asyncio.sleep(0.01)

    return Drawer(app.agents, app.transcript_of, replay, start, title, only)


async def show(app: JaceApp, outcome: Outcome) -> None:
    roster = app.agents.progress.roster
    if members := roster.working or list(roster.members.values())[-1:]:
        await app.push_screen(drawer(app, outcome.data or members[0].id))
