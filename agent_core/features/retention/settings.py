"""The `[sessions]` table of config.toml."""

from pydantic import Field

from jace.agent_core.settings.table import Table


class RetentionSettings(Table):
    """With no limit, no session is ever deleted. Limits count for each project, and spare named and open sessions."""

    table_name = "sessions"

    keep_count: int | None = Field(
        default=None, ge=1, description="Only this many of the newest sessions are kept.", examples=[200]
    )
    keep_days: float | None = Field(
        default=None, gt=0, description="A session unused for this long is deleted.", examples=[90]
    )
