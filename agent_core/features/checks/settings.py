"""The `[checks]` table of config.toml."""

from jace.agent_core.settings.table import NonNegative, Table


class CheckSettings(Table, frozen=True):
    """The tests, linters and type checkers that Jace runs after a change."""

    table_name = "checks"

    enabled: bool = True
    """Look for the project's checks, and ask whether to run them."""
    commands: tuple[str, ...] = ()
    """The checks, in place of those that Jace finds. They run without a question.
    Example: `["ruff check .", "pytest -q"]`"""
    required: tuple[str, ...] = ()
    """Checks that must pass, even if they failed before the turn; --check gives them."""
    fixes: NonNegative[int] = 3
    """How often, in one turn, new failures go back to the model."""
