"""A project's sessions as a picker's options and a table's rows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from jace.agent_core.errors import SettingsError
from jace.agent_core.events.questions import Option
from jace.agent_core.storage.outline import Outline, outline_of
from jace.agent_core.storage.store import Store, Stored
from jace.agent_core.text import count, local_time, money, one_line

COLUMNS = ("Id", "Session", "Used", "Turns", "Cost")


@dataclass(frozen=True)
class Listed:
    stored: Stored
    outline: Outline
    names: Sequence[str] = ()

    @property
    def label(self) -> str:
        stored, outline = self.stored, self.outline
        marks = {
            "from a newer Jace": stored.newer,
            "damaged": stored.header is None or outline.damaged_lines,
            "fork": outline.forked_from,
        }
        parts = [f"[{name}]" for name in self.names] + [f"({mark})" for mark, holds in marks.items() if holds]
        return " ".join([*parts, one_line(outline.title, 60)]).strip() or "(no message)"

    @property
    def used(self) -> str:
        return local_time(self.stored.used)

    @property
    def cost(self) -> str:
        cost, unpriced = self.outline.cost, self.outline.unpriced
        return money(cost, partial=True) if cost and unpriced else money(None if unpriced else cost)

    @property
    def facts(self) -> str:
        if self.stored.newer:
            return self.used
        return f"{self.used} · {count(self.outline.turns, 'turn')} · cost {self.cost}"

    @property
    def preview(self) -> str:
        outline = self.outline
        origin = f", a fork of {outline.forked_from}" if outline.forked_from else ""
        asked = [f"› {text}" for text in (outline.title, *outline.recent) if text]
        return "\n".join([self.stored.id + origin, *asked, outline.answer]).rstrip()

    def option(self) -> Option:
        return Option(value=self.stored.id, label=self.label, note=self.facts, preview=self.preview)

    def row(self, current: str) -> tuple[str, ...]:
        figures = ("", "") if self.stored.newer else (str(self.outline.turns), self.cost)
        return (self.stored.id, "(current) " * (self.stored.id == current) + self.label, self.used, *figures)


def list_sessions(store: Store, words: str = "") -> tuple[list[Listed], str]:
    """Those that hold every word, newest first, and the reason if their names cannot be read."""
    names, problem = defaultdict(list), ""
    try:
        for name, session_id in store.names.read().items():
            names[session_id].append(name)
    except SettingsError as error:
        problem = str(error)
    listed = [Listed(stored, outline_of(stored), names[stored.id]) for stored in store.newest_first()]
    for word in words.casefold().split():
        listed = [one for one in listed if word in f"{one.label} {one.preview}".casefold()]
    return listed, problem
