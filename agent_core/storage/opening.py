"""Opens a session, new or stored, on a bus."""

import asyncio
from collections.abc import Callable
from contextlib import closing, suppress

from msgspec import Struct
from msgspec.structs import replace

from jace.agent_core.errors import SessionError
from jace.agent_core.events import Emit, Event, Notice
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.load import load
from jace.agent_core.storage.log import SessionLog
from jace.agent_core.storage.recovery import Recovery
from jace.agent_core.storage.spare import spared_sessions
from jace.agent_core.storage.store import Store, Stored
from jace.agent_core.text.language import Message, plural, tr

_RETRY_SECONDS = 2


class Found(Struct, frozen=True):
    """A session that is about to be opened."""

    config: Config
    """The settings of the working folder in which it goes on."""
    stored: Stored | None = None
    """The session on disk, or `None` for a new one."""
    remark: str = ""


def find_session(config: Config, resume: str | None) -> Found:
    """Find the session to open. `resume` is an id, a name, `LATEST`, or `None` for a new session.

    A stored session goes on in the working folder where it began, since its paths and undo steps start there.
    """
    _bring_back_spared(config)
    if resume is None:
        return Found(config)
    store = Store(config)
    if (stored := store.to_resume(resume)) is None:
        return Found(config, remark=tr("This project has no earlier session, so this is a new one."))
    stored.usable()
    began, remark = store.working_folder(stored), ""
    if began and not store.began_here(stored):
        if began.is_dir():
            config = load(replace(config.origin, root=began))
            remark = tr("This session began in {began}, so it goes on there.", began=began)
        else:
            remark = tr(
                "This session began in {began}, which is gone, so it goes on in {root}.", began=began, root=config.root
            )
    return Found(config, stored, remark)


def _bring_back_spared(config: Config) -> None:
    """Put into their logs the events that an earlier Jace had to leave in a temporary place."""
    for folder in spared_sessions(config.folder("sessions")):
        with suppress(OSError, SessionError), closing(SessionLog(folder)) as log:
            log.bring_back()


def open_session(found: Found, replay: Callable[[Event], object]) -> tuple[SessionLog, list[Event]]:
    """Open the session, and return its log and the events to publish first. `replay` gets each stored event."""
    stored, store = found.stored, Store(found.config)
    remarks = [Notice(text=found.remark)] if found.remark else []
    log = SessionLog(stored.folder if stored else store.new())
    if stored is None:
        return log, [store.header(log.folder), *remarks]

    store.follow(stored)
    recovery = Recovery()
    try:
        for event in log.reopen():
            recovery.apply(event)
            replay(event)
    except BaseException:
        log.close()
        raise
    first: list[Event] = [*recovery.missing(log.id), *remarks]
    if log.damaged_lines:
        text = plural(
            "Skipped {n} damaged line of this session's log. The rest is whole.",
            "Skipped {n} damaged lines of this session's log. The rest is whole.",
            log.damaged_lines,
        )
        first.append(Notice(level="warning", text=text))
    return log, first


def report_failures(log: SessionLog, emit: Emit) -> None:
    """Tell the user when the log cannot be written, and try again until it can."""
    waiting: list[asyncio.TimerHandle] = []

    def report(error: OSError) -> None:
        text = tr(
            "This session is not being saved to {folder}: {why}. "
            "It is kept in a temporary place, and written once that is fixed, "
            "at the latest by the next Jace. JACE_HOME moves the folder."
            if log.is_spared
            else "This session is not being saved to {folder}: {why}. No temporary place has room either, so fix "
            "that before you quit, or the rest of it is lost. JACE_HOME moves the folder.",
            folder=log.folder,
            why=Message.detail(error),
        )
        # The failure comes in the middle of a `publish`, whose event must reach subscribers first.
        asyncio.get_running_loop().call_soon(emit, Notice(level="error", text=text))
        if not waiting:
            waiting.append(asyncio.get_running_loop().call_later(_RETRY_SECONDS, retry))

    def retry() -> None:
        """An idle session has no event that would write it."""
        log.retry()
        waiting.clear()
        if log.saved and log.failure:
            waiting.append(asyncio.get_running_loop().call_later(_RETRY_SECONDS, retry))
        elif log.saved:
            emit(Notice(text=tr("This session is being saved again, and nothing of it is missing.")))

    log.on_failure = report
