"""The code graph."""

from jace.agent_core.settings.sections.base import Section


class Graph(Section):
    """The code graph."""
