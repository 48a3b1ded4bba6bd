"""Project rules and prompt layers."""

from jace.agent_core.settings.sections.base import Section


class Instructions(Section):
    """Project rules and prompt layers."""
