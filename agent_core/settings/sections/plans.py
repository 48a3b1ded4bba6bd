"""Plans, to-do lists and sub-agents."""

from typing import Literal

from pydantic import Field

from jace.agent_core.settings.sections.base import Section


class Plans(Section):
    """Plans, to-do lists and sub-agents."""

    mode: Literal["react", "plan", "team"] = Field(default="react", description="How turns run: react, plan or team.")
