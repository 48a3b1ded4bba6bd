"""Teams and worktrees."""

from jace.agent_core.settings.sections.base import Section


class Teams(Section):
    """Teams and worktrees."""
