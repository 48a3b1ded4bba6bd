"""The code index, search and the code graph."""

from jace.agent_core.settings.sections.base import Section


class Search(Section):
    """The code index, search and the code graph."""
