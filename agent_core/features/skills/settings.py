"""The `[skills]` table of config.toml."""

from pydantic import Field

from jace.agent_core.settings.table import Table


class SkillSettings(Table):
    """Skills and custom commands."""

    table_name = "skills"

    disabled: tuple[str, ...] = Field(default=(), description="Skills that are off; /skill on|off NAME changes this.")
    index_tokens: int = Field(
        default=2000, ge=0, description="Tokens for the list of skills; at most 4% of the window."
    )
    kept_share: float = Field(
        default=0.3, ge=0, le=0.5, description="How much of the window loaded skills may fill after a compression."
    )
    other_agents: bool = Field(default=True, description="Also use the skills and commands in ~/.claude and ~/.codex.")
