"""Long-term memory: the project's facts, the global ones, and summaries of earlier sessions. Call it in a thread."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Literal

from jace.agent_core import events as ev
from jace.agent_core.errors import JaceError
from jace.agent_core.events.context import Compacted
from jace.agent_core.features.memory.files import state_folder
from jace.agent_core.features.memory.settings import MemorySettings
from jace.agent_core.features.memory.store import Fact, Store, folded, terms
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.redact import redact
from jace.agent_core.storage import codec
from jace.agent_core.storage import store as sessions
from jace.agent_core.storage.log import LOG_FILE, not_rewound
from jace.agent_core.text import one_line, printable
from jace.agent_core.text.language import Message

Scope = Literal["project", "global"]

_RELEVANT = 0.45
"""The lowest score of a relevant fact. One fairly rare term scores this, and so do two everyday ones."""
_NEAR_THE_BEST = 0.25
_REQUEST_END = 600
"""Of a long request, such as one with a pasted log, this many characters from each end are searched for."""
_SECRET = r"(?i)PRIVATE KEY-----|(?:passw(?:or)?d|密码)\s*(?:[:=：是为]|is\s)\s*(?=[!-~]*[\d!@#%])[\w\"'`][!-~]{5}"
_KINDS = (b'"user_message"', b'"turn_ended"', b'"compacted"', b'"rewound"')


class Facts:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.stores: dict[Scope, Store] = {
            "project": Store(state_folder(config) / "facts.db"),
            "global": Store(config.folder("memory") / "global.db", "g"),
        }

    def checked(self, text: str) -> str:
        """The fact as it would be saved. Raises `JaceError` for one that may not be."""
        fact, most = " ".join(printable(text).split()), self._config.table(MemorySettings).fact_characters
        if not any(letter.isalnum() for letter in fact):
            raise JaceError("The fact is empty. Give it in a sentence.")
        if len(fact) > most:
            raise JaceError(
                "Not saved: a fact has at most {most:,} characters, not {n:,}. Split it.", most=most, n=len(fact)
            )
        if redact(fact, self._config.secrets) != fact or re.search(_SECRET, fact):
            raise JaceError(
                "Not saved: this seems to hold a key or a password, and saved facts are sent to the model. "
                "Save where the secret is kept instead."
            )
        return fact

    def save(self, text: str, scope: Scope) -> Message:
        """Save a fact, and say what happened in a sentence."""
        ((fact, new),) = self.stores[scope].add([self.checked(text)])
        where = Message("every project") if scope == "global" else Message("this project")
        return Message(
            "Saved for {where} as #{id}: {text}" if new else "Already saved for {where} as #{id}: {text}",
            where=where,
            id=fact.id,
            text=fact.text,
        )

    def all(self) -> list[tuple[Scope, Fact]]:
        return [(scope, fact) for scope, store in self.stores.items() for fact in store.all()]

    def search(self, query: str) -> list[tuple[Scope, Fact]]:
        """Search for a person: every fact that holds the query, then the best that share a term with it."""
        scopes, words = {fact: scope for scope, fact in self.all()}, folded(query)
        whole = [fact for fact in scopes if words in folded(fact.text)]
        scored = [pair for store in self.stores.values() for pair in store.search(terms(query))]
        near = [fact for _, fact in _ranked(scored) if fact in scopes]
        return [(scopes[fact], fact) for fact in dict.fromkeys([*whole, *near])]

    def remove(self, facts: list[tuple[Scope, Fact]]) -> None:
        for scope in {scope for scope, _ in facts}:
            self.stores[scope].remove(fact for its_scope, fact in facts if its_scope == scope)


def relevant(stores: Iterable[Store], request: str, report: Callable[[str], object]) -> list[Fact]:
    """The facts that bear on a request, best first. A store that cannot be read is reported and skipped."""
    if len(request) > 2 * _REQUEST_END:
        request = f"{request[:_REQUEST_END]} {request[-_REQUEST_END:]}"
    wanted, scored = terms(request), []
    for store in stores:
        try:
            scored += store.search(wanted)
        except JaceError as error:
            report(error.local)
    found = _ranked(scored)
    return [fact for score, fact in found if score >= max(_RELEVANT, found[0][0] * _NEAR_THE_BEST)]


def _ranked(scored: list[tuple[float, Fact]]) -> list[tuple[float, Fact]]:
    """Sort facts by score. Of equals the newest comes first, since it may correct the others."""
    return sorted(scored, key=lambda pair: (round(pair[0], 6), pair[1].saved), reverse=True)


def session_store(config: Config) -> Store:
    """The store of what earlier sessions were about, made from their logs with no model call."""
    return Store(state_folder(config) / "sessions.db", "s")


def index_sessions(config: Config, current: str) -> None:
    """Bring the store up to date, without the current session and those that were deleted. Call it in a thread."""
    store = session_store(config)
    others = (each for each in sessions.Store(config).newest_first() if each.header and each.id != current)
    wanted = {f"{each.id} {each.used}": each for each in islice(others, config.table(MemorySettings).max_sessions)}
    held = store.all()
    if stale := [fact for fact in held if fact.source not in wanted]:
        store.remove(stale)
    for source in wanted.keys() - {fact.source for fact in held}:
        with suppress(OSError):  # It may be deleted meanwhile.
            store.add([redact(text) for text in _summed_up(wanted[source])], source)


def is_current(summary: Fact, session: str, requests: list[str]) -> bool:
    """Whether a summary is of this session. Another Jace may have indexed it, and a fork shares its source's turns."""
    return summary.source.startswith(session) or summary.text.startswith(tuple(map(_opening, requests)))


def _opening(request: str) -> str:
    return f"The user asked: {one_line(request)} Jace answered: "


def _summed_up(session: sessions.Stored) -> Iterator[str]:
    with (session.folder / LOG_FILE).open("rb") as file:
        lines = (line for line in file if any(kind in line[:40] for kind in _KINDS))
        events = [event for event in map(codec.decode, lines) if event and event.agent_id == ev.MAIN]
    request = ""
    for event in not_rewound(lambda: events):
        match event:
            case ev.UserMessage(steering=False):
                request = event.text
            case ev.TurnEnded() if event.summary.answer:
                yield _opening(request) + one_line(event.summary.answer, 500)
            case Compacted():
                yield from (one_line(part, 700) for part in event.summary.split("\n\n") if part.strip())
