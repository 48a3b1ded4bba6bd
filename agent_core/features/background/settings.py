"""The `[background]` table of config.toml."""

from typing import Annotated

from msgspec import Meta

from jace.agent_core.settings.table import Table


class BackgroundSettings(Table, frozen=True):
    """Background tasks."""

    table_name = "background"

    work: bool = True
    """Whether an open Jace runs queued tasks. `jace task work` always does."""
    poll_seconds: Annotated[float, Meta(ge=0.01, le=3600)] = 1
    """How often the queue is looked at."""
    answer_characters: Annotated[int, Meta(ge=20)] = 2_000
    """The most of an answer that is announced."""
