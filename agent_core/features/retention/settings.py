"""The `[sessions]` table of config.toml."""

from jace.agent_core.settings.table import Positive, Table


class RetentionSettings(Table, frozen=True):
    """With no limit, no session is ever deleted. Limits count for each project, and spare named and open sessions."""

    table_name = "sessions"

    keep_count: Positive[int] | None = None
    """Only this many of the newest sessions are kept. Example: `200`"""
    keep_days: Positive[float] | None = None
    """A session unused for this long is deleted. Example: `90`"""
