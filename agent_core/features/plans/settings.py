"""The `[plans]` table of config.toml."""

from typing import Literal

from pydantic import Field

from jace.agent_core.settings.table import Table


class PlanSettings(Table):
    """Plans and to-do lists."""

    table_name = "plans"

    mode: Literal["react", "plan", "team"] = Field(default="react", description="How turns run: react, plan or team.")
    parallel: int = Field(default=4, ge=1, description="Tasks of a plan that run at once.")
    replans: int = Field(default=2, ge=0, description="How often, in one turn, a failure leads to a new plan.")
    plan_tries: int = Field(default=4, ge=1, description="Invalid plans in a row before the turn fails.")
    check_fixes: int = Field(default=1, ge=0, description="How often a failed check goes back to the task's worker.")
    check_timeout: float = Field(
        default=600, gt=0, description="Seconds that a check may take, up to commands.max_timeout."
    )
    background_tokens: int = Field(
        default=16_000,
        ge=100,
        description="Tokens of the conversation so far, for the planner; at most a sixth of the window.",
    )
    todo_steps: int = Field(
        default=3, ge=1, description="Steps with open to-do items untouched, after which the agent is reminded."
    )

    def first_mode(self) -> str:
        return self.mode
