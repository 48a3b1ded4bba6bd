"""The screen."""

from typing import Literal

from pydantic import Field

from jace.agent_core.settings.sections.base import Section


class Ui(Section):
    """The screen."""

    front_end: Literal["full", "inline", "plain"] = Field(
        default="full", description="full, inline (in the terminal's scrollback) or plain (no control codes)."
    )
    theme: str = Field(default="dark", description="The name of a theme: dark or light.")
    prompt_lines: int = Field(default=8, gt=0, description="Lines that the prompt grows to before it scrolls.")
    typing_pause: float = Field(default=1, ge=0, description="Seconds without typing before a question is shown.")
    answer_delay: float = Field(default=0.3, ge=0, description="Seconds that a question shows before keys answer it.")
