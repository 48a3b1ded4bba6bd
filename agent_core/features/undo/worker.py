"""The one thread on which a session's snapshots and reverts happen, in the order in which they were asked for."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from threading import Event as Flag
from typing import TYPE_CHECKING, TypeVar

from jace.agent_core.errors import JaceError
from jace.agent_core.events import Emit, Event, Notice
from jace.agent_core.settings.config import Config
from jace.agent_core.text.language import tr

if TYPE_CHECKING:
    from jace.agent_core.features.undo.tracker import Tracker

log = logging.getLogger(__name__)
T = TypeVar("T")


class Worker:
    def __init__(self, config: Config, session: str, emit: Emit) -> None:
        self.config = config
        self.turn = 0
        self.logged = ""
        """The token of the newest record that is in the session's log."""
        self.closing = Flag()
        """Set when no call will run any more."""
        self._session = session
        self._emit: Emit | None = emit
        self._loop = asyncio.get_running_loop()
        self._thread = ThreadPoolExecutor(1, "snapshots")
        self._tracker: Tracker | None = None

    def emit(self, event: Event) -> None:
        """Emit from the worker's thread. The event is out before the work that emits it is seen to end."""
        self._loop.call_soon_threadsafe(lambda: self._emit and self._emit(event))

    async def run(self, work: Callable[["Tracker"], T]) -> T:
        """Run work on the thread. A cancel ends the wait, not the work."""
        return await asyncio.shield(self._loop.run_in_executor(self._thread, copy_context().run, self._job(work)))

    def post(self, work: Callable[["Tracker"], object]) -> "asyncio.Future[None]":
        """Queue record keeping, whose failure is shown and stops no call."""
        job = self._job(work)

        def guarded() -> None:
            try:
                job()
            except Exception as error:
                if not isinstance(error, JaceError | OSError):
                    log.exception("Recording changes failed")
                self.emit(
                    Notice(
                        level="error", text=tr("Changes were not recorded, so cannot be undone. {error}", error=error)
                    )
                )

        return asyncio.shield(self._loop.run_in_executor(self._thread, copy_context().run, guarded))

    async def close(self) -> None:
        self.closing.set()
        await self.post(lambda tracker: tracker.end_all())
        self._thread.shutdown(wait=False)

    def abandon(self) -> None:
        """Stop without recording anything more, because another session has the bus now."""
        self._emit = None
        self.closing.set()
        self._thread.shutdown(wait=False)

    def _job(self, work: Callable[["Tracker"], T]) -> Callable[[], T]:
        """The work, with the settings and the turn as they are now."""
        config, turn, logged = self.config, self.turn, self.logged

        def job() -> T:
            from jace.agent_core.features.undo.tracker import Tracker

            tracker = self._tracker = self._tracker or Tracker(config, self._session, self.emit, self.closing)
            tracker.snapshotter.config, tracker.turn = config, turn
            tracker.logged(logged)
            return work(tracker)

        return job
