"""Skills and custom commands."""

from jace.agent_core.settings.sections.base import Section


class Skills(Section):
    """Skills and custom commands."""
