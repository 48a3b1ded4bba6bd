"""Entries for a conversation that was made smaller."""

from rich.segment import Segment

from jace.agent_core.events.context import Compacted, Masked
from jace.agent_core.events.display import Display
from jace.agent_core.text import count, printable, tokens
from jace.widgets.render.lines import Trim, clip, hang, ink, wrap_text
from jace.widgets.transcript.entry import INDENT, Drawing, DrawStyle, Entry, Working, arrow, link_line
from jace.widgets.transcript.notes import Note

_LEVELS = {"summary": "Compressed ahead of need", "full": "Compressed", "reactive": "Dropped old exchanges"}
_CAUSES = {"micro": "Masked", "clipped": "Cut short", "dropped": "Dropped"}


class Card(Entry):
    """Opens to the summary. Its last line leads to what the summary replaced."""

    foldable = True

    def __init__(self, event: Compacted) -> None:
        self.event = event
        self.title = f"{_LEVELS[event.level]}: {tokens(event.before)} → {tokens(event.after)} tokens"

    def in_full(self) -> Display:
        return Display(verb=self.title, body=self.event.summary or self.event.text)

    def source(self) -> str:
        return printable(f"{self.title}\n{self.in_full().body}")

    def draw(self, pen: DrawStyle, previous: Drawing | None) -> Drawing:
        palette = pen.palette
        head = clip([arrow(self.open, palette), Trim("≡ ", ink(palette.accent)), Segment(self.title)], pen.width)
        if not self.open:
            return Drawing([head])
        lines = wrap_text(self.in_full().body.strip(), pen.width - 4, ink(palette.muted))
        link = link_line("what it replaced", pen.width - 4, palette)
        return Drawing([head, *hang([*lines, link], INDENT * 2)], more=len(lines) + 1)


class Summarising(Working):
    def source(self) -> str:
        return "Compressing the conversation"


def masked_note(event: Masked) -> Note:
    what = count(len(event.replacements), "old result" if event.cause == "micro" else "item")
    return Note("·", f"{_CAUSES[event.cause]} {what}: {tokens(event.before)} → {tokens(event.after)} tokens", "muted")
