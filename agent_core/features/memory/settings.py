"""The `[memory]` table of config.toml."""

from typing import Literal

from jace.agent_core.settings.table import NonNegative, Positive, Table


class MemorySettings(Table, frozen=True):
    """Long-term memory, workspace memory and goals."""

    table_name = "memory"

    fact_tokens: NonNegative[int] = 600
    """Tokens of saved facts in one request; at most a sixteenth of the window."""
    max_facts: NonNegative[int] = 8
    """Saved facts added to one request."""
    fact_characters: Positive[int] = 1000
    """A longer fact is refused."""
    search_sessions: bool = False
    """Also search summaries of earlier sessions."""
    max_sessions: Positive[int] = 200
    """The newest sessions that are searched."""
    location: Literal["home", "project"] = "home"
    """Where MEMORY.md and the like are kept: home, or project for .jace/memory."""
    workspace_tokens: NonNegative[int] = 2000
    """Tokens of MEMORY.md and earlier work, for a new session; at most a twelfth of the window."""
    goal_rounds: NonNegative[int] = 5
    """How often, in one turn, the judge may have the agent go on."""
    earlier_work: bool = True
    """Give a new session the checkpoint and notes. For `jace serve`, off unless set."""
