"""Commands that run at points of the agent's work."""

from jace.agent_core.settings.sections.base import Section


class Hooks(Section):
    """Commands that run at points of the agent's work."""
