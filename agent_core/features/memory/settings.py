"""The `[memory]` table of config.toml."""

from typing import Literal

from pydantic import Field

from jace.agent_core.settings.table import Table


class MemorySettings(Table):
    """Long-term memory, workspace memory and goals."""

    table_name = "memory"

    fact_tokens: int = Field(
        default=600, ge=0, description="Tokens of saved facts in one request; at most a sixteenth of the window."
    )
    max_facts: int = Field(default=8, ge=0, description="Saved facts added to one request.")
    fact_characters: int = Field(default=1000, ge=1, description="A longer fact is refused.")
    search_sessions: bool = Field(default=False, description="Also search summaries of earlier sessions.")
    max_sessions: int = Field(default=200, ge=1, description="The newest sessions that are searched.")
    location: Literal["home", "project"] = Field(
        default="home", description="Where MEMORY.md and the like are kept: home, or project for .jace/memory."
    )
    workspace_tokens: int = Field(
        default=2000,
        ge=0,
        description="Tokens of MEMORY.md and earlier work, for a new session; at most a twelfth of the window.",
    )
    goal_rounds: int = Field(default=5, ge=0, description="How often, in one turn, the judge may have the agent go on.")
    earlier_work: bool = Field(
        default=True, description="Give a new session the checkpoint and notes. For `jace serve`, off unless set."
    )
