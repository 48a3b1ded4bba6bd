"""Web search and fetching."""

from jace.agent_core.settings.sections.base import Section


class Web(Section):
    """Web search and fetching."""
