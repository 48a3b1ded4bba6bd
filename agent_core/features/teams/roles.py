"""The prompts and limits of a team's agents."""

from pathlib import Path

from jace.agent_core.engine.children import limits_for
from jace.agent_core.features.teams.settings import TeamSettings
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.core_tables import Limits

CUT = "\n[The middle of this long answer is left out.]\n"


def team_limits(config: Config, steps: int | None = None) -> Limits:
    return limits_for(config, steps or config.table(TeamSettings).steps)


def prompt_of(role: str) -> str:
    return (Path(__file__).parent / "prompts" / f"{role}.md").read_text(encoding="utf-8")
