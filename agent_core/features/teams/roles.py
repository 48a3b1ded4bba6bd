"""The prompts and limits of a team's agents, and where agent files are."""

import os
from pathlib import Path

from jace.agent_core.engine.children import limits_for
from jace.agent_core.features.teams.settings import TeamSettings
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.core_tables import Limits
from jace.agent_core.text.language import marked

CUT = marked("\n[The middle of this long answer is left out.]\n")


def team_limits(config: Config, steps: int | None = None) -> Limits:
    return limits_for(config, steps or config.table(TeamSettings).steps)


def prompt_of(role: str) -> str:
    return (Path(__file__).parent / "prompts" / f"{role}.md").read_text(encoding="utf-8")


def agent_folders(config: Config) -> list[tuple[Path, Path | None]]:
    """The folders of agent files, the weakest first, each with the folder that its files must stay in."""
    home = config.origin.user_home
    own = [home / ".claude", config.home] if config.table(TeamSettings).other_agents else [config.home]
    places: list[tuple[Path, Path | None]] = [(base / "agents", None) for base in own]
    projects = [folder for folder in config.project_folders if folder != home.resolve()]
    places += [(folder / name / "agents", folder) for folder in projects for name in (".claude", ".jace")]
    return [place for place in places if os.path.isdir(place[0])]  # noqa: PTH112
