"""What skills put in the log."""

from jace.agent_core.events import Event


class SkillLoaded(Event, frozen=True, kw_only=True):
    """The agent has the skill's body, and may read its folder, until the conversation is cleared."""

    name: str
    folder: str
