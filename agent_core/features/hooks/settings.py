"""The `[hooks]` table of config.toml."""

from pydantic import Field

from jace.agent_core.settings.table import Table


class HookSettings(Table):
    """Commands that run at points of the agent's work. They are listed in hooks.json, or in Claude Code's settings."""

    table_name = "hooks"

    enabled: bool = Field(default=True, description="Off, no hook runs.")
    other_agents: bool = Field(default=True, description="Also run the hooks in ~/.claude/settings.json.")
    timeout: float = Field(
        default=600, gt=0, description="Seconds, for a hook that names none. Unset, one on a prompt gets 30."
    )
    end_timeout: float = Field(default=5, gt=0, description="The longest that a SessionEnd hook may delay leaving.")
    stop_rounds: int = Field(default=5, ge=0, description="How often in a turn Stop hooks may have an agent go on.")
    output_characters: int = Field(
        default=10_000, ge=100, description="The most of one hook's output that the model gets."
    )
