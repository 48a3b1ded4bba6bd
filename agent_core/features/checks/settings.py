"""The `[checks]` table of config.toml."""

from pydantic import Field

from jace.agent_core.settings.table import Table


class CheckSettings(Table):
    """The tests, linters and type checkers that Jace runs after a change."""

    table_name = "checks"

    enabled: bool = Field(default=True, description="Look for the project's checks, and ask whether to run them.")
    commands: tuple[str, ...] = Field(
        default=(),
        description="The checks, in place of those that Jace finds. They run without a question.",
        examples=[["ruff check .", "pytest -q"]],
    )
    required: tuple[str, ...] = Field(
        default=(), description="Checks that must pass, even if they failed before the turn; --check gives them."
    )
    fixes: int = Field(default=3, ge=0, description="How often, in one turn, new failures go back to the model.")
