"""The screen's link to a session: the session, its newest state, and its stored results."""

from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path

from jace.agent_core.events import Event
from jace.agent_core.events.client import State
from jace.agent_core.protocol import SessionProtocol
from jace.agent_core.storage.blobs import Blobs


@dataclass
class Link:
    session: SessionProtocol
    state: State
    """As of the last batch of events, for code that cannot wait for an answer."""

    @property
    def blobs(self) -> Blobs:
        return Blobs(Path(self.state.blobs))

    async def read_log(self) -> list[Event]:
        async with aclosing(self.session.events(until="now", pace=0)) as batches:
            return [event async for batch in batches for event in batch.events if event.durable]
