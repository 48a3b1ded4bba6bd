"""The `[skills]` table of config.toml."""

from typing import Annotated

from msgspec import Meta

from jace.agent_core.settings.table import NonNegative, Table


class SkillSettings(Table, frozen=True):
    """Skills and custom commands."""

    table_name = "skills"

    disabled: tuple[str, ...] = ()
    """Skills that are off; /skill on|off NAME changes this."""
    index_tokens: NonNegative[int] = 2000
    """Tokens for the list of skills; at most 4% of the window."""
    kept_share: Annotated[float, Meta(ge=0, le=0.5)] = 0.3
    """How much of the window loaded skills may fill after a compression."""
    other_agents: bool = True
    """Also use the skills and commands in ~/.claude and ~/.codex."""
