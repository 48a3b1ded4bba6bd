"""The limits and the prompts under which a team's agents work."""

from pathlib import Path

from jace.agent_core.features.teams.settings import TeamSettings
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.core_tables import Limits

CUT = "\n[The middle of this long answer is left out.]\n"


def limits_for(config: Config, steps: int | None = None) -> Limits:
    """Nobody watches these agents step by step, so they always have a limit, and never more than the user's."""
    limits, steps = config.settings.limits, steps or config.table(TeamSettings).steps
    return limits.model_copy(update={"max_steps": min(steps, limits.max_steps or steps)})


def prompt_of(role: str) -> str:
    return (Path(__file__).parent / "prompts" / f"{role}.md").read_text(encoding="utf-8")
