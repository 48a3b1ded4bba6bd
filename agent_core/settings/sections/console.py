"""The inline and plain front ends."""

from jace.agent_core.settings.sections.base import Section


class Console(Section):
    """The inline and plain front ends."""
