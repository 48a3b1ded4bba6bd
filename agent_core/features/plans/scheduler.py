"""Starts each task of a board the moment it is ready. The board is its only state, so anyone may move a task."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import Any

from jace.agent_core.engine.run import Ending
from jace.agent_core.errors import JaceError
from jace.agent_core.events import Emit
from jace.agent_core.events.board import Board, Node, TaskChanged
from jace.agent_core.events.tasks import ACTIVE
from jace.agent_core.features.plans import graph
from jace.agent_core.text.language import Message

log = logging.getLogger(__name__)
_BLOCKING = ("failed", "cancelled", "reverted", "blocked")


class Halt(JaceError):
    """Raised when no task can go on, as at the spending cap or with a refused key."""

    def __init__(self, ending: Ending) -> None:
        super().__init__(Message.of(ending.reason))
        self.cause = ending.cause


def claim(board: Board, worker: str, emit: Emit, task_id: str = "") -> Node | None:
    """Take the first ready task, or the named one if it is ready. It never awaits, so no task is taken twice."""
    node = next((node for node in board.ready() if task_id in ("", node.task.id)), None)
    if node:
        emit(TaskChanged(board=board.id, task=node.task.id, state="running", worker=worker, attempt=node.attempt + 1))
    return node


class Scheduler:
    """Runs a board's tasks. `emit` must update `board` before it returns. Call `wake` when a task's state changes."""

    def __init__(
        self,
        board: Board,
        emit: Emit,
        parallel: Callable[[], int],
        name_worker: Callable[[Node], str],
        carry_out: Callable[[Node], Coroutine[Any, Any, Ending]],
    ) -> None:
        self._board, self._emit, self._parallel = board, emit, parallel
        self._name_worker, self._carry_out = name_worker, carry_out
        self._running: dict[str, tuple[asyncio.Task[Ending], int]] = {}
        """By task, its work and which attempt that is."""
        self._changed = asyncio.Event()
        self._halt: Halt | None = None

    def wake(self, *_: object) -> None:
        self._changed.set()

    async def run(self) -> None:
        """Run tasks until none runs and no more can. Raises `Halt` if a task did."""
        nodes = self._board.nodes
        chains = await asyncio.to_thread(graph.chain_lengths, [node.task for node in nodes.values()])
        try:
            while True:
                self._collect()
                for name in chains:
                    self._block_or_free(nodes[name])
                if self._halt is None:
                    self._start(chains)
                elif not self._running:
                    raise self._halt
                if not (self._running or any(node.state in ACTIVE for node in nodes.values())):
                    return
                self._changed.clear()
                await self._changed.wait()
        finally:
            if works := [work for work, _ in self._running.values()]:
                for work in works:
                    _stop(work)
                await asyncio.wait(works)
                self._collect()

    def _collect(self) -> None:
        for name, (work, attempt) in list(self._running.items()):
            node = self._board.nodes[name]
            wanted = node.state in ACTIVE and node.attempt == attempt
            if work.done():
                del self._running[name]
                ended = self._ending(node, work)
                if wanted:
                    self._emit(ended)
            elif not wanted:
                _stop(work)

    def _ending(self, node: Node, work: "asyncio.Task[Ending]") -> TaskChanged:
        board = self._board.id
        if work.cancelled():
            return node.changed(board, "cancelled", Message("Stopped while it ran."))
        error = work.exception()
        if isinstance(error, Halt):
            self._halt = self._halt or error
            return node.changed(board, "pending", Message("Stopped while it ran."))
        if isinstance(error, JaceError):
            return node.changed(board, "failed", Message.of(error))
        if error:
            log.error("Task %s failed", node.task.id, exc_info=error)
            return node.changed(
                board,
                "failed",
                Message("Jace hit a fault of its own ({kind}: {error}).", kind=type(error).__name__, error=error),
            )
        if (ending := work.result()).status == "success":
            return node.changed(board, "done", ending.answer)
        return node.changed(board, ending.status, ending.reason)

    def _block_or_free(self, node: Node) -> None:
        if node.state not in ("pending", "blocked"):
            return
        causes = [name for name in node.task.depends_on if self._board.nodes[name].state in _BLOCKING]
        note = Message("It needs {causes}.", causes=", ".join(causes))
        if causes and (node.state, node.note) != ("blocked", str(note)):
            self._emit(node.changed(self._board.id, "blocked", note))
        elif not causes and node.state == "blocked":
            self._emit(node.changed(self._board.id, "pending"))

    def _start(self, chains: dict[str, int]) -> None:
        """Start the ready tasks, the longest chain first, because it decides when the plan ends."""
        for node in sorted(self._board.ready(), key=lambda node: -chains[node.task.id]):
            if len(self._running) >= self._parallel():
                return
            # A task that was cancelled or skipped may not have stopped yet.
            if self._running.keys().isdisjoint((node.task.id, *node.task.depends_on)):
                worker = self._name_worker(node)
                claim(self._board, worker, self._emit, node.task.id)
                work = asyncio.create_task(self._carry_out(node))
                work.add_done_callback(self.wake)
                self._running[node.task.id] = work, node.attempt


def _stop(work: "asyncio.Task[Ending]") -> None:
    """Cancel a task's work only once: a second cancel would interrupt the clean-up of the first."""
    if not work.cancelling():
        work.cancel()
