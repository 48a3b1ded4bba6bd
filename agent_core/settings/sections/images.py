"""Images that go to the model."""

from jace.agent_core.settings.sections.base import Section


class Images(Section):
    """Images that go to the model."""
