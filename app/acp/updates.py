"""Turns a conversation's events into the protocol's updates, all but those of tool calls."""

import base64
import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from acp import schema

from jace.agent_core import events as ev
from jace.agent_core.events.board import Boards, Node
from jace.agent_core.events.client import State
from jace.agent_core.events.context import Compacted
from jace.agent_core.events.ledger import Bill
from jace.agent_core.events.plain_text import progress_line, report_text
from jace.agent_core.events.tasks import ACTIVE, FINISHED
from jace.agent_core.storage.blobs import Blobs
from jace.agent_core.text.language import tr
from jace.app.acp.calls import block, fenced
from jace.app.acp.options import current_mode

Update = (
    schema.UserMessageChunk
    | schema.AgentMessageChunk
    | schema.AgentThoughtChunk
    | schema.AgentPlanUpdate
    | schema.CurrentModeUpdate
    | schema.UsageUpdate
)


class Updates:
    def __init__(self, state: State) -> None:
        self.state = state
        """The session's state when it handed over the events that are being told."""
        self._bill = Bill()
        self._boards = Boards()
        self._entries: list[schema.PlanEntry] = []
        self._mode = current_mode(state.status)
        self._streamed = self._texted = False

    def count(self, events: Iterable[ev.Event]) -> None:
        """Add to the session's cost. Events that a rewind took back count too."""
        for event in events:
            self._bill = self._bill.plus(event)

    def live(self, event: ev.Event) -> Iterator[Update]:
        if self._boards.apply(event):
            board = self._boards.current
            if (entries := list(map(_entry, board.nodes.values() if board else ()))) != self._entries:
                self._entries = entries
                yield schema.AgentPlanUpdate(entries=entries)
        if isinstance(event, ev.Notice | ev.Retrying) or (isinstance(event, Compacted) and event.agent_id == ev.MAIN):
            yield aside(progress_line(event))
        if event.agent_id == ev.MAIN:
            yield from self._of_main(event)

    def replayed(self, event: ev.Event) -> Iterator[Update]:
        """The updates for a stored event. They include what the user typed, which the editor does not have."""
        if isinstance(event, ev.CommandRan):
            yield schema.UserMessageChunk(content=block(event.line))
        elif isinstance(event, ev.UserMessage) and event.agent_id == ev.MAIN:
            yield schema.UserMessageChunk(content=block(event.shown))
            for image in event.images:
                with contextlib.suppress(OSError):
                    data = base64.b64encode(Blobs(Path(self.state.blobs)).read(image.blob)).decode()
                    yield schema.UserMessageChunk(
                        content=schema.ImageContentBlock(data=data, mime_type=image.media_type)
                    )
        elif isinstance(event, ev.TurnEnded) and event.summary.status == "failed":
            yield aside(event.summary.reason)
        yield from self.live(event)

    def _of_main(self, event: ev.Event) -> Iterator[Update]:
        match event:
            case ev.TextDelta():
                self._streamed = self._texted = True
                yield schema.AgentMessageChunk(content=block(event.text))
            case ev.ReasoningDelta():
                self._streamed = True
                yield schema.AgentThoughtChunk(content=block(event.text))
            case ev.DeltasWithdrawn() if self._texted:
                # The protocol cannot take text back.
                yield aside(event.note)
                self._streamed = self._texted = False
            case ev.Retrying() | ev.TurnStarted():
                self._streamed = self._texted = False
            case ev.AssistantMessage(reply=reply):
                if reply.reasoning and not self._streamed:
                    yield schema.AgentThoughtChunk(content=block(reply.reasoning))
                if reply.text and not self._streamed:
                    yield schema.AgentMessageChunk(content=block(event.local_text or reply.text))
                self._streamed = self._texted = False
            case ev.CommandRan():
                yield aside(report_text(event.report))
            case ev.TurnEnded() if event.summary.checked:
                yield aside(event.summary.checked)
            case ev.StatusChanged() if self._mode != current_mode(self.state.status):
                self._mode = current_mode(self.state.status)
                yield schema.CurrentModeUpdate(current_mode_id=self._mode)
            case ev.ContextMeasured() if event.window and self.state.turns:
                yield schema.UsageUpdate(used=event.used, size=event.window, cost=self._cost())

    def _cost(self) -> schema.Cost | None:
        """The session's cost, if it is all known and in one currency, as the protocol requires."""
        costs = [schema.Cost(amount=amount, currency=currency) for currency, amount in self._bill.cost.items()]
        return costs[0] if len(costs) == 1 and not self._bill.unpriced else None


def aside(text: str) -> schema.AgentMessageChunk:
    """Jace's own words, set off from the model's."""
    return schema.AgentMessageChunk(content=block(f"\n\n{fenced(text)}\n\n"))


def _entry(node: Node) -> schema.PlanEntry:
    """A task as a plan entry. The protocol knows three states, so the others go in its title."""
    status: Literal["pending", "in_progress", "completed"]
    status = "completed" if node.state in FINISHED else "in_progress" if node.state in ACTIVE else "pending"
    mark = "" if node.state in ("pending", "running", "done") else f" ({tr(node.state)})"
    return schema.PlanEntry(content=node.task.title + mark, priority="medium", status=status)
