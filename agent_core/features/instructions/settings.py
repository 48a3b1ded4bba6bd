"""The `[instructions]` table of config.toml."""

from jace.agent_core.settings.table import NonNegative, Table


class InstructionSettings(Table, frozen=True):
    """Rules from AGENTS.md and the like."""

    table_name = "instructions"

    rule_tokens: NonNegative[int] = 16_000
    """Tokens for all rules together; at most an eighth of the window."""
    import_depth: NonNegative[int] = 5
    """How deep @path imports may nest."""
    other_agents: bool = True
    """Use ~/.claude/rules and, with no rules under JACE_HOME, the file in ~/.codex or else ~/.claude."""
