"""Feeds the bus to the panes, at most once a frame, and calls a user who is looking elsewhere."""

import asyncio
import os
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from jace.agent_core.events import Event
from jace.agent_core.events.client import joined
from jace.app.notifications import notification
from jace.widgets.textual_fixes import write_to_terminal

if TYPE_CHECKING:
    from jace.app.tui.app import JaceApp

_FRAME = 1 / 30
# A batch this long is part of a resumed session, and the rest of it is ready now.
_BACKLOG = 1000

Reader = Callable[[Sequence[Event]], None]


def feed(app: "JaceApp", readers: Sequence[Reader], batch: Sequence[Event]) -> None:
    """A reader that fails stops no other."""
    for read in readers:
        try:
            read(batch)
        except Exception as error:
            app.survive(error)


async def follow_bus(app: "JaceApp", readers: Sequence[Reader]) -> None:
    """More readers may join meanwhile."""
    call_user: Reader = partial(_call_user, app)
    with app.agent.events(after=0) as subscription:
        while batch := await subscription.batch():
            feed(app, (*readers, call_user), list(joined(batch)))
            await (asyncio.sleep(0) if len(batch) >= _BACKLOG else subscription.linger(_FRAME))


def _call_user(app: "JaceApp", batch: Sequence[Event]) -> None:
    method = "off" if app.app_focus else app.agent.config.settings.ui.notify
    # A resumed session's old events are no news.
    calls = [call for e in batch if time.time() - e.time < 60 and (call := notification(e, method, os.environ))]
    if calls:
        write_to_terminal(app, calls[-1])
