"""The one line that a run of reads folds into."""

import time

from rich.segment import Segment

from jace.agent_core.text import one_line
from jace.widgets.render.lines import Line, Trim, clip, ink, width_of
from jace.widgets.transcript.calls import Call
from jace.widgets.transcript.entry import Drawing, DrawStyle, Entry, arrow, spinner


class Reads(Entry):
    """One line for the reads that follow it. It shows once there are two, and a read that fails leaves it."""

    spaced = False
    foldable = True
    searched = False

    def __init__(self) -> None:
        self.calls: list[Call] = []

    @property
    def hidden(self) -> bool:
        return len(self.calls) < 2

    def opens_itself(self) -> bool:
        # A read that the user is looking at must not vanish when the next one arrives.
        return bool(self.calls and self.calls[0].chosen)

    def toggle(self) -> list[Entry]:
        for call in self.calls:
            call.peek = None
        return [*super().toggle(), *self.calls]

    def estimate(self, width: int) -> int:
        return 1

    def source(self) -> str:
        return "\n".join(call.title for call in self.calls)

    def draw(self, draw_style: DrawStyle, previous: Drawing | None) -> Drawing:
        palette = draw_style.palette
        self.running = any(call.running for call in self.calls)
        sign = spinner(time.time(), palette) if self.running else Trim("✓ ", ink(palette.success))
        line: Line = [arrow(self.open, palette), sign]
        verb = ""
        for named, call in enumerate(self.calls):
            display = call.display
            part: Line = [Trim(", ", ink(palette.muted))] if named else []
            if display.verb != verb:
                verb = display.verb
                part.append(Segment(f"{one_line(verb)} ", ink(palette.text, bold=True)))
            part.append(Segment(one_line(display.subject), ink(palette.text)))
            rest = Trim(f", {len(self.calls) - named} more", ink(palette.muted))
            room = draw_style.width - len(rest.text)
            if named and (named == 4 or width_of(line + part) > room):
                line = [*clip(line, room), rest]
                break
            line += part
        return Drawing([clip(line, draw_style.width)])
