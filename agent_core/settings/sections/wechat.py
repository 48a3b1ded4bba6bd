"""WeChat."""

from jace.agent_core.settings.sections.base import Section


class Wechat(Section):
    """WeChat."""
