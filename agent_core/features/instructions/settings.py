"""The `[instructions]` table of config.toml."""

from pydantic import Field

from jace.agent_core.settings.table import Table


class InstructionSettings(Table):
    """Rules from AGENTS.md and the like."""

    table_name = "instructions"

    rule_tokens: int = Field(
        default=16_000, ge=0, description="Tokens for all rules together; at most an eighth of the window."
    )
    import_depth: int = Field(default=5, ge=0, description="How deep @path imports may nest.")
    other_agents: bool = Field(
        default=True,
        description="Use ~/.claude/rules and, with no rules under JACE_HOME, the file in ~/.codex or else ~/.claude.",
    )
