"""The screen's link to its `Session`: the newest state, and the events, passed to the panes at most once a frame."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from jace.agent_core.events import Event
from jace.agent_core.events.client import State, joined
from jace.agent_core.storage.blobs import Blobs
from jace.app.notifications import notification
from jace.widgets.textual_fixes import write_to_terminal

if TYPE_CHECKING:
    from jace.agent_core.protocol import SessionProtocol
    from jace.agent_core.settings.config import Config
    from jace.app.tui.app import JaceApp

Reader = Callable[[Sequence[Event]], None]


@dataclass
class Link:
    session: "SessionProtocol"
    config: "Config"
    """The settings at launch, for what stays in the client: theme files, the prompt history and `$EDITOR`."""
    state: State
    """As of the last batch of events, for code that cannot wait for an answer."""

    @property
    def blobs(self) -> Blobs:
        return Blobs(Path(self.state.blobs))

    async def read_log(self) -> list[Event]:
        async with aclosing(self.session.events(until="now", pace=0)) as batches:
            return [event async for batch in batches for event in batch.events if event.durable]

    async def follow(self, app: "JaceApp", readers: Sequence[Reader]) -> None:
        async with aclosing(self.session.events()) as batches:
            async for batch in batches:
                self.state = batch.state
                feed(app, readers, list(joined(batch.events)))


def feed(app: "JaceApp", readers: Sequence[Reader], events: Sequence[Event]) -> None:
    """Pass events to each reader. One that fails stops no other."""
    for read in readers:
        try:
            read(events)
        except Exception as error:
            app.survive(error)


def notify_user(app: "JaceApp", events: Sequence[Event]) -> None:
    """Send the terminal a notification if the user is looking elsewhere."""
    method = "off" if app.app_focus else app.look.notify
    # A resumed session's old events are not news.
    codes = [code for e in events if time.time() - e.time < 60 and (code := notification(e, method, os.environ))]
    if codes:
        write_to_terminal(app, codes[-1])
