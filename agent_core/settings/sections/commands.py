"""Commands that the model runs."""

from jace.agent_core.settings.sections.base import Section


class Commands(Section):
    """Commands that the model runs."""
