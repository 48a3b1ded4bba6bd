"""The screen."""

from pydantic import Field

from jace.agent_core.settings.sections.base import Section


class Ui(Section):
    """The screen."""

    theme: str = Field(default="dark", description="The name of a theme.")
