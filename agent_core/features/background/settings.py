"""The `[background]` table of config.toml."""

from pydantic import Field

from jace.agent_core.settings.table import Table


class BackgroundSettings(Table):
    """Background tasks."""

    table_name = "background"

    work: bool = Field(
        default=True, description="Whether an open Jace runs queued tasks. `jace task work` always does."
    )
    poll_seconds: float = Field(default=1, ge=0.01, le=3600, description="How often the queue is looked at.")
    answer_characters: int = Field(default=2_000, ge=20, description="The most of an answer that is announced.")
