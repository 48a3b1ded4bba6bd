"""The `[hooks]` table of config.toml."""

from typing import Annotated

from msgspec import Meta

from jace.agent_core.settings.table import NonNegative, Positive, Table


class HookSettings(Table, frozen=True):
    """Commands that run at points of the agent's work. They are listed in hooks.json, or in Claude Code's settings."""

    table_name = "hooks"

    enabled: bool = True
    """Off, no hook runs."""
    other_agents: bool = True
    """Also run the hooks in ~/.claude/settings.json."""
    timeout: Positive[float] = 600
    """Seconds, for a hook that names none. Unset, one on a prompt gets 30."""
    end_timeout: Positive[float] = 5
    """The longest that a SessionEnd hook may delay leaving."""
    stop_rounds: NonNegative[int] = 5
    """How often in a turn Stop hooks may have an agent go on."""
    output_characters: Annotated[int, Meta(ge=100)] = 10_000
    """The most of one hook's output that the model gets."""
