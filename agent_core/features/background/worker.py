"""Takes tasks off the queue, one at a time, for `jace task work` or behind an open Jace."""

import asyncio
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from jace.agent_core.errors import JaceError, NoModel, SettingsError
from jace.agent_core.features.background.settings import BackgroundSettings
from jace.agent_core.settings.config import Config
from jace.agent_core.text.language import Message

if TYPE_CHECKING:
    from filelock import BaseFileLock

    from jace.agent_core.features.background.queue import Queue
    from jace.agent_core.features.background.task import QueuedTask

log = logging.getLogger(__name__)

_AFTER_A_PROBLEM_SECONDS = 10


class Worker:
    """Runs queued tasks. It is imported at launch, so it imports the rest only once there is a queue."""

    def __init__(self, config: Config, tell: Callable[["QueuedTask"], None] = lambda _: None) -> None:
        """`tell` gets each task as it starts, and as it has ended."""
        self._config = config
        self._tell = tell
        self.busy = False
        """A task is running."""
        self._left: dict[str, JaceError] = {}
        """The tasks that it had to leave to another worker when it last looked, each with the reason."""
        self.leaving = threading.Event()
        """Set it, from any thread, to stop the worker. The running task is then marked as interrupted."""

    def drain(self) -> None:
        """Work until nothing is queued. Raises `JaceError` if tasks had to be left to another worker."""
        from jace.agent_core.features.background.queue import Queue

        queue, left = Queue(self._config), dict[str, JaceError]()
        while not self.leaving.is_set() and (task := next((t for t in queue.waiting() if t.id not in left), None)):
            if problem := self._obstacle(task):
                left[task.id] = self._left[task.id] = problem
            elif lock := self._claim(queue, task):
                try:
                    from jace.agent_core.features.background.attempt import Attempt

                    self._tell(task := queue.get(task.id))
                    asyncio.run(Attempt(queue, task, self._config, self.leaving.is_set).run())
                finally:
                    self.busy = False
                    lock.release()
                self._tell(queue.get(task.id))
            else:
                self.leaving.wait(0.05)
        self._left = left
        if left:
            first = next(iter(left.values()))
            raise type(first)(Message("Left {ids} in the queue. {first}", ids=", ".join(left), first=first))

    def has_work(self) -> bool:
        """Whether a task is running, or is queued for it to take."""
        if self.busy or not os.path.lexists(self._config.folder("queue")):
            return self.busy
        from jace.agent_core.features.background.queue import Queue

        with suppress(JaceError):
            return any(task.id not in self._left for task in Queue(self._config).waiting()) or self.busy
        return self.busy

    def watch(self, complain: Callable[[str], None]) -> None:
        """Work until `leaving` is set. A problem that lasts is reported once."""
        last = ""
        while not self.leaving.wait(self._config.table(BackgroundSettings).poll_seconds):
            try:
                if os.path.lexists(self._config.folder("queue")):
                    self.drain()
            except JaceError as error:
                if last != (last := error.local):
                    complain(last)
                self.leaving.wait(_AFTER_A_PROBLEM_SECONDS)

    def _claim(self, queue: "Queue", task: "QueuedTask") -> "BaseFileLock | None":
        """It is busy before the task leaves the queue, so that `has_work` sees one or the other."""
        self.busy, lock = True, None
        try:
            lock = queue.claim(task)
        except JaceError as error:
            self._left[task.id] = error
            raise
        finally:
            self.busy = lock is not None
        return lock

    def _obstacle(self, task: "QueuedTask") -> JaceError | None:
        """Why this worker cannot take a task that another might."""
        from jace.agent_core.agent import Agent
        from jace.agent_core.features.background.task_config import config_for
        from jace.agent_core.features.ledger.cap import Allowance, require_prices

        try:
            config = config_for(task, self._config)
            if problem := Agent(config).model_problem:
                return NoModel(problem)
        except JaceError:
            return None  # Any worker would meet this, so the task is taken and fails with it.
        own = Allowance.of(self._config)
        if not own.cap or (task.payer and task.payer.run_id == self._config.origin.run_id):
            return None
        try:
            require_prices(config)
        except SettingsError as error:
            return error
        return own.refusal() if own.reached else None


@contextmanager
def working(config: Config) -> Iterator[Callable[[], bool]]:
    """Work the queue while the block runs. On a thread of its own, a task outlasts a change of session."""

    def tell(task: "QueuedTask") -> None:
        if worker.leaving.is_set() and task.over:
            with suppress(OSError):
                print(Message.joined("\n", [task.headline, *task.next_steps]).local, file=sys.stderr)

    worker = Worker(config, tell)

    def watch() -> None:
        try:
            if config.table(BackgroundSettings).work:
                worker.watch(lambda problem: log.warning("Background tasks: %s", problem))
        except Exception:
            log.exception("The background worker failed")

    thread = threading.Thread(target=watch, name="background-tasks", daemon=True)
    thread.start()
    try:
        yield lambda: thread.is_alive() and worker.has_work()
    finally:
        worker.leaving.set()
        thread.join()
