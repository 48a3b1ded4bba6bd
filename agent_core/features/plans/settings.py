"""The `[plans]` table of config.toml."""

from typing import Annotated, Literal

from msgspec import Meta

from jace.agent_core.settings.table import NonNegative, Positive, Table


class PlanSettings(Table, frozen=True):
    """Plans and to-do lists."""

    table_name = "plans"

    mode: Literal["react", "plan", "team"] = "react"
    """How turns run: react, plan or team."""
    parallel: Positive[int] = 4
    """Tasks of a plan that run at once."""
    replans: NonNegative[int] = 2
    """How often, in one turn, a failure leads to a new plan."""
    plan_tries: Positive[int] = 4
    """Invalid plans in a row before the turn fails."""
    check_fixes: NonNegative[int] = 1
    """How often a failed check goes back to the task's worker."""
    check_timeout: Positive[float] = 600
    """Seconds that a check may take, up to commands.max_timeout."""
    background_tokens: Annotated[int, Meta(ge=100)] = 16_000
    """Tokens of the conversation so far, for the planner; at most a sixth of the window."""
    todo_steps: Positive[int] = 3
    """Steps with open to-do items untouched, after which the agent is reminded."""

    def first_mode(self) -> str:
        return self.mode
