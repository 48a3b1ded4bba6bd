"""What all of a team's agents share: the events around a stretch of work, and their limits, tools and prompts."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from jace.agent_core.bus import Emit
from jace.agent_core.events.board import AgentEnded, AgentStarted
from jace.agent_core.run import Ending
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.sections.limits import Limits

CUT = "\n[The middle of this long answer is left out.]\n"


async def shift(emit: Emit, started: AgentStarted, work: Callable[[], Awaitable[Ending]]) -> Ending:
    emit(started)
    ending = Ending("failed")
    try:
        ending = await work()
    except asyncio.CancelledError:
        ending = Ending("cancelled")
        raise
    finally:
        emit(AgentEnded(status=ending.status, note=ending.reason))
    return ending


def limits_for(config: Config, steps: int | None = None) -> Limits:
    """Nobody watches these agents step by step, so they always have a limit, and never more than the user's."""
    limits, steps = config.settings.limits, steps or config.settings.teams.steps
    return limits.model_copy(update={"max_steps": min(steps, limits.max_steps or steps)})


def prompt_of(role: str) -> str:
    return (Path(__file__).parent / "prompts" / f"{role}.md").read_text(encoding="utf-8")
