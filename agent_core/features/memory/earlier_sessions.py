"""Keeps a store of what earlier sessions were about, made from their logs with no model call."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from jace.agent_core import events as ev
from jace.agent_core.events.context import Compacted
from jace.agent_core.features.memory.files import state_folder
from jace.agent_core.features.memory.settings import MemorySettings
from jace.agent_core.features.memory.store import Fact, Store
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.redact import redact
from jace.agent_core.storage import codec
from jace.agent_core.storage import store as sessions
from jace.agent_core.storage.log import LOG_FILE, standing
from jace.agent_core.text import one_line

_KINDS = (b'"user_message"', b'"turn_ended"', b'"compacted"', b'"rewound"')


def store_of(config: Config) -> Store:
    return Store(state_folder(config) / "sessions.db", "s")


def index(config: Config, current: str) -> None:
    """Bring the store up to date: without the current session and those that were deleted. It blocks."""
    store = store_of(config)
    others = (each for each in sessions.Store(config).newest_first() if each.header and each.id != current)
    wanted = {f"{each.id} {each.used}": each for each in islice(others, config.table(MemorySettings).max_sessions)}
    held = store.all()
    if stale := [fact for fact in held if fact.source not in wanted]:
        store.remove(stale)
    for source in wanted.keys() - {fact.source for fact in held}:
        with suppress(OSError):  # It may be deleted meanwhile.
            store.add([redact(text) for text in _summed_up(wanted[source])], source)


def is_current(summary: Fact, session: str, requests: list[str]) -> bool:
    """Another Jace may have indexed this session, and the source of a forked one has the same turns."""
    return summary.source.startswith(session) or summary.text.startswith(tuple(map(_opening, requests)))


def _opening(request: str) -> str:
    return f"The user asked: {one_line(request)} Jace answered: "


def _summed_up(session: sessions.Stored) -> Iterator[str]:
    with (session.folder / LOG_FILE).open("rb") as file:
        lines = (line for line in file if any(kind in line[:40] for kind in _KINDS))
        events = [event for event in map(codec.decode, lines) if event and event.agent_id == ev.MAIN]
    request = ""
    for event in standing(lambda: events):
        match event:
            case ev.UserMessage(steering=False):
                request = event.text
            case ev.TurnEnded() if event.summary.answer:
                yield _opening(request) + one_line(event.summary.answer, 500)
            case Compacted():
                yield from (one_line(part, 700) for part in event.summary.split("\n\n") if part.strip())
