"""The `[teams]` table of config.toml."""

from pydantic import Field

from jace.agent_core.settings.table import Table


class TeamSettings(Table):
    """Teams, sub-agents and worktrees."""

    table_name = "teams"

    workers: int = Field(default=2, ge=1, description="Tasks of a team's plan that run at a time.")
    rejections: int = Field(default=2, ge=0, description="How often rejected work goes back before its task fails.")
    worktrees: bool = Field(
        default=False, description="Give a git worktree to every teammate, and to every team task that may write."
    )
    sub_agents: int = Field(default=5, ge=0, description="Sub-agents in one turn.")
    other_agents: bool = Field(default=True, description="Also use the agent files in ~/.claude/agents.")
    teammates: int = Field(default=5, ge=0, description="Named teammates at a time.")
    messages: int = Field(default=40, ge=1, description="Messages among the lead and its teammates in one turn.")
    steps: int = Field(
        default=50, ge=1, description="Requests of a sub-agent, of a reviewer, or of a teammate each time it wakes."
    )
