"""One session's requests, each with the reason why it missed the cache; and the totals of a project's sessions."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from jace.agent_core import events as ev
from jace.agent_core.errors import SettingsError
from jace.agent_core.events.context import Compacted, ForkStarted, Masked
from jace.agent_core.events.ledger import EMBEDDING, Bill, Priced
from jace.agent_core.events.sessions import SessionForked
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.state_file import StateFile
from jace.agent_core.storage.store import project_name
from jace.agent_core.text import one_line
from jace.agent_core.text.language import Message, marked

K = TypeVar("K")

_MASKED = {
    "micro": marked("Old results were masked"),
    "clipped": marked("Messages were cut short"),
    "dropped": marked("You dropped an item"),
}
_CACHE_SECONDS = 300
"""The shortest time for which providers keep a prefix."""
_CACHE_BLOCK = 1024
"""Providers cache in blocks of up to this many tokens, so a smaller shortfall is no miss of theirs."""
ByModel = dict[str, Bill]


class Miss(Struct, frozen=True):
    """Why a request missed the cache."""

    why: Message
    by_jace: bool
    tokens: int
    """At most this many were paid in full that an unbroken cache would have held."""

    @property
    def cause(self) -> str:
        return str(self.why)


class Line(Struct):
    """One billed request."""

    spent: ev.Spent
    miss: Miss | None
    of_fork: bool = False
    failed: bool = False
    """Whether it broke off and was sent again."""

    @property
    def model(self) -> str:
        return f"{self.spent.platform}/{self.spent.model}"

    @property
    def agent(self) -> str:
        """The agent that it is billed to. Forks count together, by what they were for."""
        return f"{self.spent.purpose} forks" if self.of_fork else self.spent.agent_id


class _Prefix(Struct, frozen=True):
    """An agent's last request, and what has happened to its conversation since."""

    last: Line
    changes: tuple[str, ...] = ()


class Account:
    """One session's billed requests, rebuilt from its events."""

    def __init__(self, events: Iterable[ev.Event] = ()) -> None:
        self.lines: list[Line] = []
        self.by_model: dict[str, Bill] = {}
        self.prompts: dict[int, str] = {}
        """By turn, how its first message begins."""
        self.rewound: set[int] = set()
        """Turns that were taken back. They were paid for all the same."""
        self._prefixes: dict[str, _Prefix] = {}
        self._forks: set[str] = set()
        self._caching: set[str] = set()
        self._unanswered: dict[str, Line] = {}
        for event in events:
            self.apply(event)

    def apply(self, event: ev.Event) -> None:
        match event:
            case ev.Spent():
                self._add(event)
            case Priced():
                for unpriced, cost in zip(self.unpriced(event.platform, event.model), event.costs, strict=False):
                    unpriced.spent = replace(unpriced.spent, cost=cost)
                self.by_model = bills_by(self.lines, lambda each: each.model)
            case ev.Retrying() if line := self._unanswered.pop(event.agent_id, None):
                line.failed = True
            case ev.AssistantMessage():
                self._unanswered.pop(event.agent_id, None)
            case ev.UserMessage(agent_id=ev.MAIN):
                self.prompts.setdefault(event.turn, one_line(event.text, 80))
            case ForkStarted():
                self._forks.add(event.id)
                if event.agent_id in self._prefixes:
                    self._prefixes[event.id] = self._prefixes[event.agent_id]
            case Compacted():
                dropped = event.level == "reactive"
                self._change(
                    event,
                    marked("Old exchanges were dropped") if dropped else marked("The conversation was compressed"),
                )
            case Masked():
                self._change(event, _MASKED[event.cause])
            case ev.Cleared():
                self._change(event, marked("The conversation was cleared"))
            case ev.Rewound():
                self.rewound.update(range(event.to_turn, event.turn + 1))
                self._change(event, marked("The conversation was rewound"))
            case SessionForked():
                self.lines.clear()
                self.by_model = {}

    def unpriced(self, platform: str, model: str) -> list[Line]:
        return [line for line in self.lines if line.spent.cost is None and line.model == f"{platform}/{model}"]

    def _change(self, event: ev.Event, cause: str) -> None:
        if (prefix := self._prefixes.get(event.agent_id)) and cause not in prefix.changes:
            self._prefixes[event.agent_id] = _Prefix(prefix.last, (*prefix.changes, cause))

    def _add(self, spent: ev.Spent) -> None:
        line = Line(spent, None, spent.agent_id in self._forks)
        if spent.usage.cached or spent.usage.cache_write:
            self._caching.add(line.model)
        self.lines.append(line)
        # A new dict each time, because another thread may be saving the old one.
        self.by_model = self.by_model | {line.model: self.by_model.get(line.model, Bill()).plus(spent)}
        if spent.purpose == EMBEDDING:
            return
        if prefix := self._prefixes.get(spent.agent_id):
            line.miss = self._miss(line, prefix)
        self._prefixes[spent.agent_id] = _Prefix(line)
        self._unanswered[spent.agent_id] = line

    def _miss(self, line: Line, prefix: _Prefix) -> Miss | None:
        spent, last = line.spent, prefix.last.spent
        shared = min(spent.usage.input, last.usage.input)
        lost = shared - spent.usage.cached
        if lost <= shared // 10:
            return None
        if line.model != prefix.last.model:
            return Miss(Message("The model changed to {model}", model=line.model), by_jace=True, tokens=lost)
        if prefix.changes:
            return Miss(Message.joined("; ", map(Message, prefix.changes)), by_jace=True, tokens=lost)
        if lost < _CACHE_BLOCK:
            return None
        if spent.usage.estimated or line.model not in self._caching:
            return Miss(Message("The provider reported no cache"), by_jace=False, tokens=lost)
        idle = spent.time - last.time > _CACHE_SECONDS
        return Miss(
            Message("The cache expired in a pause" if idle else "The provider lost it"), by_jace=False, tokens=lost
        )


def bills_by(lines: Iterable[Line], key: Callable[[Line], K]) -> dict[K, Bill]:
    """Sum the requests by key, in the order of each key's first request."""
    bills: dict[K, Bill] = {}
    for line in lines:
        bills[key(line)] = bills.get(key(line), Bill()).plus(line.spent)
    return bills


class LedgerFiles:
    """A file of totals for each session, kept apart from the sessions so that deleting one changes no total."""

    def __init__(self, config: Config) -> None:
        self._project = project_name(config.root)
        self._folder = config.folder("state") / "ledger" / config.project_key

    def write(self, session_id: str, bills: ByModel) -> None:
        with StateFile(self._folder / f"{session_id}.json").edit() as page:
            page.update(project=self._project, models=msgspec.to_builtins(bills))

    def read(self) -> tuple[dict[str, ByModel], list[str]]:
        """Read the totals by session id, and say what is wrong with each file that had to be left out."""
        sessions, problems = {}, []
        for path in self._folder.glob("*.json"):
            file = StateFile(path)
            try:
                sessions[path.stem] = file.shaped(file.read().get("models"), ByModel)
            except SettingsError as error:
                problems.append(error.local)
        return sessions, problems
