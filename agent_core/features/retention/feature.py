"""Deletes the working folder's old sessions, where the user has set a limit."""

import asyncio
import contextlib
import time
from collections.abc import Sequence

from jace.agent_core.engine.feature import Feature
from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import JaceError, SessionBusy
from jace.agent_core.events import Notice
from jace.agent_core.features.retention.settings import RetentionSettings
from jace.agent_core.settings.config import Config
from jace.agent_core.storage.store import Store
from jace.agent_core.text.language import plural, tr
from jace.agent_core.tools.base import RunContext

_DAY = 86_400


class Retention(Feature):
    """Deletes old sessions after the first turn, so that no list or search removes what the user is looking for."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._pruning: asyncio.Task[None] | None = None

    async def after_turn(self, context: RunContext) -> None:
        limits = context.config.table(RetentionSettings)
        if self._pruning is None and (limits.keep_count or limits.keep_days):
            self._pruning = asyncio.create_task(_prune_and_tell(context, self._runner.features))

    async def stop(self) -> None:
        if self._pruning:
            await self._pruning


async def _prune_and_tell(context: RunContext, features: Sequence[Feature]) -> None:
    try:
        if deleted := await asyncio.to_thread(_prune, context.config, features):
            context.emit(
                Notice(
                    text=tr(
                        "Deleted {sessions}, by the limits under [sessions].",
                        sessions=plural("{n} old session", "{n} old sessions", deleted),
                    )
                )
            )
    except (JaceError, OSError) as error:
        context.emit(Notice(level="warning", text=tr("Old sessions were not deleted. {error}", error=error)))


def _prune(config: Config, features: Sequence[Feature]) -> int:
    from jace.agent_core.storage.listing import outline_of

    store, limits = Store(config), config.table(RetentionSettings)
    named = set(store.names.read().values())
    unnamed = [one for one in store.newest_first() if store.began_here(one) and not one.newer and one.id not in named]
    deleted = 0
    for place, stored in enumerate(unnamed):
        surplus = limits.keep_count is not None and place >= limits.keep_count
        stale = limits.keep_days is not None and time.time() - stored.used > limits.keep_days * _DAY
        if (surplus or stale) and not outline_of(stored).damaged_lines:
            with contextlib.suppress(SessionBusy):
                store.delete(stored)
                for feature in features:
                    feature.forget_session(config, stored.id)
                deleted += 1
    return deleted
