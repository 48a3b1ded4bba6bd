"""The browser."""

from jace.agent_core.settings.sections.base import Section


class Browser(Section):
    """The browser."""
