"""Opens a session, new or stored, on a bus."""

import asyncio
from collections.abc import Callable

from jace.agent_core.bus import Bus
from jace.agent_core.events import Event, Notice
from jace.agent_core.session.log import SessionLog
from jace.agent_core.session.names import LATEST
from jace.agent_core.session.recovery import Recovery
from jace.agent_core.session.store import Store
from jace.agent_core.settings.config import Config
from jace.agent_core.text import count


def open_session(
    config: Config, resume: str | None, replay: Callable[[Event], object]
) -> tuple[SessionLog, list[Event]]:
    """Returns the log and the events to publish first. `replay` is shown each stored event.

    `resume` is an id, a name, `LATEST`, or `None` for a new session.
    """
    store = Store(config)
    stored = None if resume is None else store.latest() if resume == LATEST else store.find(resume)
    log = SessionLog(stored.usable() if stored else store.new())
    log.secrets = config.secrets
    if stored is None:
        first: list[Event] = [store.header(log.folder)]
        if resume:
            first.append(Notice(text="This project has no earlier session, so this is a new one."))
        return log, first

    recovery = Recovery()
    try:
        for event in log.reopen():
            recovery.apply(event)
            replay(event)
    except BaseException:
        log.close()
        raise
    first = list(recovery.missing(log.id))
    if log.damaged_lines:
        text = f"Skipped {count(log.damaged_lines, 'damaged line')} of this session's log. The rest is whole."
        first.append(Notice(level="warning", text=text))
    return log, first


def report_failures(log: SessionLog, bus: Bus) -> None:
    """Tell the user when the log cannot be written."""

    def report(error: OSError) -> None:
        text = (
            f"This session is not being saved to {log.folder}: {error.strerror}. It is kept in memory and written "
            "as soon as that is mended. JACE_HOME moves the folder."
        )
        # The failure comes in the middle of a `publish`, whose event must reach subscribers first.
        asyncio.get_running_loop().call_soon(bus.publish, Notice(level="error", text=text))

    log.on_failure = report
