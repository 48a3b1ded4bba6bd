"""The `[attempts]` table of config.toml."""

from typing import Annotated

from msgspec import Meta

from jace.agent_core.settings.table import Table

MOST = 8


class AttemptSettings(Table, frozen=True):
    """Best of N: several attempts at one task."""

    table_name = "attempts"

    count: Annotated[int, Meta(ge=1, le=MOST)] = 1
    """Attempts at each message; --attempts gives it."""
    models: tuple[str, ...] = ()
    """The models that attempts take in turn, in place of the main one; --attempt-model gives them.
    Example: `["glm", "deepseek"]`"""

    def first_mode(self) -> str:
        return "attempts" if self.count > 1 else ""
