"""The `[attempts]` table of config.toml."""

from pydantic import Field

from jace.agent_core.settings.table import Table

MOST = 8


class AttemptSettings(Table):
    """Best of N: several attempts at one task."""

    table_name = "attempts"

    count: int = Field(default=1, ge=1, le=MOST, description="Attempts at each message; --attempts gives it.")
    models: tuple[str, ...] = Field(
        default=(),
        description="The models that attempts take in turn, in place of the main one; --attempt-model gives them.",
        examples=[["glm", "deepseek"]],
    )

    def first_mode(self) -> str:
        return "attempts" if self.count > 1 else ""
