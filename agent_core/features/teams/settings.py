"""The `[teams]` table of config.toml."""

from jace.agent_core.settings.table import NonNegative, Positive, Table


class TeamSettings(Table, frozen=True):
    """Teams, sub-agents and worktrees."""

    table_name = "teams"

    workers: Positive[int] = 2
    """Tasks of a team's plan that run at a time."""
    rejections: NonNegative[int] = 2
    """How often rejected work goes back before its task fails."""
    worktrees: bool = False
    """Give a git worktree to every teammate, and to every team task that may write."""
    sub_agents: NonNegative[int] = 5
    """Sub-agents in one turn."""
    other_agents: bool = True
    """Also use the agent files in ~/.claude/agents."""
    teammates: NonNegative[int] = 5
    """Named teammates at a time."""
    messages: Positive[int] = 40
    """Messages among the lead and its teammates in one turn."""
    steps: Positive[int] = 50
    """Requests of a sub-agent, of a reviewer, or of a teammate each time it wakes."""
