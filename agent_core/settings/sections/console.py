"""The inline and plain front ends."""

from pydantic import Field

from jace.agent_core.settings.sections.base import Section


class Console(Section):
    """The inline and plain front ends."""

    invalid_answers: int = Field(default=5, gt=0, description="Invalid answers after which a question is rejected.")
    recent_turns: int = Field(default=3, gt=0, description="Turns that a resumed session prints again.")
    output_lines: int = Field(default=20, gt=0, description="Last lines of a command's output that plain prints.")
