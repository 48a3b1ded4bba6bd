"""Long-term memory, workspace memory and goals."""

from jace.agent_core.settings.sections.base import Section


class Memory(Section):
    """Long-term memory, workspace memory and goals."""
