"""The HTTP API and its web page."""

from jace.agent_core.settings.sections.base import Section


class Server(Section):
    """The HTTP API and its web page."""
