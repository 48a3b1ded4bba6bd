"""How long sessions are kept."""

from jace.agent_core.settings.sections.base import Section


class Sessions(Section):
    """How long sessions are kept."""
