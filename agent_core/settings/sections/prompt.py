"""The prompt."""

from jace.agent_core.settings.sections.base import Section


class Prompt(Section):
    """The prompt."""
