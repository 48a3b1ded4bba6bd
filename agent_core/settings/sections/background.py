"""Background tasks."""

from jace.agent_core.settings.sections.base import Section


class Background(Section):
    """Background tasks."""
