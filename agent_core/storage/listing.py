"""Lists sessions, with a cached outline of each."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from jace.agent_core import events as ev
from jace.agent_core.errors import SettingsError
from jace.agent_core.events.data import encode
from jace.agent_core.events.ledger import Priced, add_costs
from jace.agent_core.events.questions import Option
from jace.agent_core.events.sessions import SessionForked
from jace.agent_core.storage import codec
from jace.agent_core.storage.log import LOG_FILE
from jace.agent_core.storage.store import OUTLINE_FILE, Store, Stored
from jace.agent_core.text import local_money, local_time, one_line
from jace.agent_core.text.language import marked, plural, tr

COLUMNS = (marked("Id"), marked("Session"), marked("Used"), marked("Turns"), marked("Cost"))
_ACTIVITIES = {"running": marked("running"), "waiting": marked("waiting")}
_EXCERPT = 160
_RECENT = 2
_WHOLE = b'{"type":"'
_WANTED = tuple(
    b'%s%s"' % (_WHOLE, str(kind.__struct_config__.tag).encode())
    for kind in (ev.UserMessage, ev.TurnEnded, ev.Spent, ev.Cleared, Priced, SessionForked)
)


class Outline(msgspec.Struct):
    """The facts of one session. It is cached beside the log, so only new lines are ever read."""

    size: int = 0
    """How many bytes of the log it covers."""
    title: str = ""
    """The first message, or the first after a clearing."""
    cleared: bool = False
    """Whether the next message is the new title."""
    recent: list[str] = []
    """The last messages after it."""
    answer: str = ""
    turns: int = 0
    cost: dict[str, float] = {}
    """What the session cost, without what a fork inherited."""
    unpriced: int = 0
    """How many requests have no price."""
    forked_from: str = ""
    damaged_lines: int = 0

    def read(self, line: bytes) -> None:
        self.size += len(line)
        if not line.startswith(_WANTED) and line.startswith(_WHOLE) and line.endswith(b"}\n"):
            return
        if event := codec.decode(line):
            self._apply(event)
        elif line.strip() and not line.endswith(codec.TORN):
            self.damaged_lines += 1

    def _apply(self, event: ev.Event) -> None:
        self.turns = max(self.turns, event.turn)
        match event:
            case ev.UserMessage(agent_id=ev.MAIN) if self.cleared or not self.title:
                self.title, self.recent, self.answer, self.cleared = one_line(event.shown, _EXCERPT), [], "", False
            case ev.Cleared(agent_id=ev.MAIN):
                self.cleared = True
            case ev.UserMessage(agent_id=ev.MAIN):
                self.recent, self.answer = [*self.recent, one_line(event.shown, _EXCERPT)][-_RECENT:], ""
            case ev.TurnEnded(agent_id=ev.MAIN):
                self.answer = one_line(
                    event.summary.local_answer or event.summary.answer or event.summary.reason, _EXCERPT
                )
            case ev.Spent():
                self.unpriced += event.cost is None
                self.cost = add_costs(self.cost, event.cost or {})
            case Priced():
                self.unpriced -= len(event.costs)
                self.cost = add_costs(self.cost, event.cost)
            case SessionForked():
                self.cost, self.unpriced, self.forked_from = {}, 0, event.source


def outline_of(stored: Stored) -> Outline:
    """Read a session's outline, which is empty for a newer format. Nothing is written beside a damaged one."""
    if stored.newer:
        return Outline()
    cache = stored.folder / OUTLINE_FILE
    try:
        outline = msgspec.json.decode(cache.read_bytes(), type=Outline)
    except (OSError, ValueError, msgspec.DecodeError):
        outline = Outline()
    cached = outline.size
    with contextlib.suppress(OSError), (stored.folder / LOG_FILE).open("rb") as file:
        # Lines that were damaged later show only when the session is opened, but a log that was cut shows here.
        if not 0 <= cached <= os.fstat(file.fileno()).st_size:
            outline, cached = Outline(), 0
        file.seek(cached)
        for line in file:
            if line.endswith(b"\n"):
                outline.read(line)
        if outline.size != cached and stored.header and not outline.damaged_lines:
            cache.touch(mode=0o600)
            cache.write_bytes(encode(outline))
    return outline


class Listed(Struct, frozen=True):
    """A session as a picker's option or a table's row."""

    stored: Stored
    outline: Outline
    names: Sequence[str] = ()
    live: str = ""
    """How it stands in its host, if it has one."""

    @property
    def label(self) -> str:
        stored, outline = self.stored, self.outline
        marks = {
            self.live: self.live,
            tr("from a newer Jace"): stored.newer,
            tr("damaged"): stored.header is None or outline.damaged_lines,
            tr("fork"): outline.forked_from,
        }
        parts = [f"[{name}]" for name in self.names] + [f"({mark})" for mark, holds in marks.items() if holds]
        return " ".join([*parts, one_line(outline.title, 60)]).strip() or tr("(no message)")

    @property
    def used(self) -> str:
        return local_time(self.stored.used)

    @property
    def cost(self) -> str:
        cost, unpriced = self.outline.cost, self.outline.unpriced > 0
        return local_money(cost, partial=True) if cost and unpriced else local_money(None if unpriced else cost)

    @property
    def facts(self) -> str:
        if self.stored.newer:
            return self.used
        turns = plural("{n} turn", "{n} turns", self.outline.turns)
        return " · ".join([self.used, turns, tr("cost {cost}", cost=self.cost)])

    @property
    def preview(self) -> str:
        outline = self.outline
        origin = tr(", a fork of {forked_from}", forked_from=outline.forked_from) if outline.forked_from else ""
        asked = [f"› {text}" for text in (outline.title, *outline.recent) if text]
        return "\n".join([self.stored.id + origin, *asked, outline.answer]).rstrip()

    def option(self) -> Option:
        return Option(value=self.stored.id, label=self.label, note=self.facts, preview=self.preview)

    def row(self, current: str) -> tuple[str, ...]:
        figures = ("", "") if self.stored.newer else (str(self.outline.turns), self.cost)
        label = tr("(current) {label}", label=self.label) if self.stored.id == current else self.label
        return (self.stored.id, label, self.used, *figures)


def list_sessions(store: Store, words: str = "") -> tuple[list[Listed], str]:
    """The sessions that hold every word, newest first, and the reason if their names cannot be read."""
    names, problem = defaultdict(list), ""
    try:
        for name, session_id in store.names.read().items():
            names[session_id].append(name)
    except SettingsError as error:
        problem = error.local
    listed = [Listed(each, outline_of(each), names[each.id], _live_mark(store, each)) for each in store.newest_first()]
    for word in words.casefold().split():
        listed = [one for one in listed if word in f"{one.label} {one.preview}".casefold()]
    return listed, problem


def _live_mark(store: Store, stored: Stored) -> str:
    if not (status := store.live.get(stored.id)):
        return ""
    place = (
        tr("live in {folder}", folder=one_line(top.name, 30)) if (top := store.live_worktree(stored)) else tr("live")
    )
    return (
        place if status == "idle" else tr("{place}, {status}", place=place, status=tr(_ACTIVITIES.get(status, status)))
    )
