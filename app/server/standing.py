"""How a thread stands, for a stream's client that keeps no state of its own."""

from typing import Any

from jace.agent_core.events.board import Boards
from jace.agent_core.events.client import Batch
from jace.app.server import sse


class Standing:
    """Follows a stream from the session's first event."""

    def __init__(self) -> None:
        self._boards = Boards()
        self._told: dict[str, Any] = {}

    def frame(self, batch: Batch) -> bytes:
        """A `thread_state` frame, if anything in it has changed."""
        for event in batch.events:
            self._boards.apply(event)
        boards = {
            board.id: {
                "interrupted": board.interrupted,
                "tasks": {name: {"state": node.state, "note": node.local_note} for name, node in board.nodes.items()},
            }
            for board in self._boards.by_id.values()
        }
        state = batch.state
        now = {
            "type": "thread_state",
            "idle": state.idle,
            "waiting": [each.text for each in state.inbox],
            "boards": boards,
        }
        if batch.more or now == self._told:
            return b""
        self._told = now
        return sse.frame("thread_state", now | {"lastEventId": state.seq})
