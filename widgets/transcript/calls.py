"""Entries for tool calls: the block of one call, and the line that a run of reads folds into."""

import time

from msgspec.structs import replace
from rich.segment import Segment

from jace.agent_core.events import ToolFinished, ToolStarted, ToolStatus
from jace.agent_core.events.checks import CALLER
from jace.agent_core.events.display import Display, with_local_notes
from jace.agent_core.text import local_duration, one_line, printable
from jace.agent_core.text.language import plural, tr
from jace.themes.palette import Palette
from jace.widgets.render.display import command_lines
from jace.widgets.render.excerpt import excerpt, settled
from jace.widgets.render.lines import Line, Trim, beside, clean, clip, hang, ink, text_of, width_of, wrap_text
from jace.widgets.transcript.entry import (
    INDENT,
    OPEN_LINES,
    Drawing,
    DrawStyle,
    Entry,
    arrow,
    elapsed,
    more_line,
    spinner,
)
from jace.widgets.transcript.text_store import TextStore

_LIVE_LINES = 6
_LIVE_CHARACTERS = 16_000
_UNASKED_LINES = 16
"""What an entry shows when it opened by itself. A diff of this size stays open."""
_SIGNS = {"ok": "✓", "error": "✗"}


class Call(Entry):
    """A tool call. It is open while it runs and when it failed. One that the user ran stays open.

    A failed test run stays folded, with a line on each of its first failures.
    """

    spaced = False
    foldable = True

    status: ToolStatus | None = None
    group: Entry | None = None
    """The line that it folds into."""
    depth = 0
    """For a step, how many agents lie between it and the block that shows it."""
    _seconds = 0.0
    _live = ""
    _notes: tuple[tuple[str, str], ...] = ()
    _short_diff = False
    _abridged = False
    """The command's log may hold more than its result."""

    def __init__(self, event: ToolStarted | ToolFinished, store: TextStore) -> None:
        self.running = True
        self.by_user = event.call_id.startswith("user_")
        self.steps: list[Call] = []
        """The calls of the sub-agent that this call runs."""
        self.display = replace(event.display, body="")
        self._kind = event.display.kind
        self._read_text = store.keep(
            event.display.body if isinstance(event, ToolStarted) and self._kind != "command" else ""
        )
        self._is_check = event.call_id.startswith(f"{CALLER}_")
        self._started = event.time or time.time()

    def add_output(self, text: str) -> None:
        self._live = (self._live + text)[-_LIVE_CHARACTERS:]

    def finish(self, event: ToolFinished, store: TextStore) -> None:
        self.running, self.status, self._seconds, self._live = False, event.status, event.seconds, ""
        self._abridged = bool((event.blob or event.display.body) and event.display.log)
        self._notes = event.local_notes
        kind, body = event.display.kind, event.display.body
        self.display, self._kind = replace(event.display, body=""), kind
        if body and (event.display.log or (event.status == "ok" and kind != "command")):
            self._read_text = store.keep(body)
            self._short_diff = kind == "diff" and body.count("\n") <= _UNASKED_LINES
        else:
            # A call that went wrong shows why, not the change that it would have made.
            self._read_text = store.keep(event.local_text) if event.local_text else store.keep(event.text, event.blob)
            if kind == "diff" or (event.status != "ok" and kind != "command"):
                self._kind = "text"

    def abandon(self) -> None:
        self.running, self.status = False, "interrupted"

    @property
    def title(self) -> str:
        return printable(f"{tr(self.display.verb)} {self.display.subject}")

    @property
    def hidden(self) -> bool:
        return self.peek is None and self.group is not None and not self.group.hidden and not self.group.open

    def opens_itself(self) -> bool:
        if self.running:
            return bool(self._live or self.steps)
        went_wrong = self.status in ("error", "denied", "interrupted") and not self.display.folded
        return self.by_user or self._short_diff or (went_wrong and not self.display.failures)

    def in_full(self) -> Display:
        return replace(self.display, kind=self._kind, body=self._detail())

    def source(self) -> str:
        return self._lead() + self._detail()

    def draw(self, draw_style: DrawStyle, previous: Drawing | None) -> Drawing:
        margin = INDENT if self.group is not None and not self.group.hidden else []
        width = draw_style.width - width_of(margin)
        head = [arrow(self.open, draw_style.palette), *self._summary(width - 2, draw_style.palette)]
        drawing = Drawing([head])
        if self.open:
            self._draw_subject(drawing, width - 4, draw_style.palette)
            self._draw_steps(drawing, width - 4, draw_style.palette)
            self._draw_detail(drawing, width - 4, draw_style.palette)
        elif self.chosen is None and not self.display.folded:
            for failure in self.display.failures:
                lines = wrap_text(one_line(failure, 400), width - 4, ink(draw_style.palette.error))
                drawing.lines += lines if len(lines) <= 2 else [lines[0], clip([*lines[1], *lines[2]], width - 4)]
        drawing.lines = hang(drawing.lines, margin, margin + INDENT + INDENT)
        return drawing

    @property
    def _asked(self) -> bool:
        return bool(self.chosen) or self.peek is not None

    def _lead(self) -> str:
        return "".join(f"{call.title}\n" for call in (self, *self.steps))

    def _detail(self) -> str:
        return settled(self._live or with_local_notes(self._read_text(), self._notes)).strip("\n")

    def _summary(self, width: int, palette: Palette) -> Line:
        display, muted = self.display, ink(palette.muted)
        failed = self.status == "error" and bool(display.totals or self._is_check) and not display.folded
        facts = _note(display, palette, palette.error if failed else palette.muted)
        if self.status is None:
            now = time.time()
            sign = spinner(now, palette)
            facts.append(Trim(elapsed(now - self._started), muted))
        else:
            colour = ink({"ok": palette.success, "error": palette.error}.get(self.status, palette.warning))
            sign = Trim(_SIGNS.get(self.status, "⊘") + " ", colour)
            if self.status not in _SIGNS:
                facts = [Trim(f"  {tr(self.status)}", colour)]
            if self._seconds >= 0.05:
                facts.append(Trim(f"  {local_duration(self._seconds)}", muted))
        title = [
            sign,
            Segment(one_line(tr(display.verb)), ink(palette.text, bold=True)),
            Segment(f" {one_line(display.subject, 400)}".rstrip(), ink(palette.text)),
        ]
        return beside(title, facts, width)

    def _draw_subject(self, drawing: Drawing, width: int, palette: Palette) -> None:
        """The whole command or path, when the first line has no room for it."""
        subject = clean(self.display.subject).strip()
        if self._asked and ("\n" in subject or "…" in text_of(drawing.lines[0])):
            drawing.anchors[1] = len(tr(self.display.verb))
            if self.display.kind == "command":
                drawing.lines += command_lines(subject, width, palette)
            else:
                drawing.lines += wrap_text(subject, width, ink(palette.text))

    def _draw_steps(self, drawing: Drawing, width: int, palette: Palette) -> None:
        earlier = 0 if self._asked else max(0, len(self.steps) - _LIVE_LINES)
        if earlier:
            drawing.lines.append(
                clip([Trim(plural("… {n} earlier step", "… {n} earlier steps", earlier), ink(palette.muted))], width)
            )
        offset = len(self.title) + 1
        for number, step in enumerate(self.steps):
            if number >= earlier:
                drawing.anchors[len(drawing.lines)] = offset
                drawing.lines.append(INDENT * step.depth + step._summary(max(4, width - 2 * step.depth), palette))
            offset += len(step.title) + 1

    def _draw_detail(self, drawing: Drawing, width: int, palette: Palette) -> None:
        text, lead = self._detail(), len(self._lead())
        if not text.strip():
            if not self.running:
                drawing.lines.append([Trim(tr("No output"), ink(palette.muted, italic=True))])
            return
        unasked = _LIVE_LINES if self.running or self._is_check else _UNASKED_LINES
        limit = OPEN_LINES if self._asked or self.by_user else unasked
        # A command's verdict is at the end of its output.
        from_end = self.peek is None and (self._kind == "command" or bool(self._live))
        around = len(text) if from_end else max(0, (self.peek or 0) - lead)
        part = excerpt(text, "text" if self._live else self._kind, self.display.path, width, palette, limit, around)
        has_more = part.left_out and not self.running
        more = [more_line(part.left_out, width, palette, at_least=self._abridged)] if has_more else []
        top = len(drawing.lines)
        drawing.lines += more + part.lines if from_end else part.lines + more
        drawing.anchors[top] = lead + part.start
        if more:
            drawing.more = top if from_end else len(drawing.lines) - 1


def _note(display: Display, palette: Palette, colour: str) -> Line:
    note = one_line(display.totals or display.note, 60)
    if not (display.added or display.removed):
        return [Trim(f"  {note}", ink(colour))] if note else []
    colours = {"+": palette.success, "−": palette.error}
    words = (note or f"+{display.added} −{display.removed}").split()
    return [Trim(" "), *(Trim(f" {word}", ink(colours.get(word[0], palette.muted))) for word in words)]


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
                part.append(Segment(f"{one_line(tr(verb))} ", ink(palette.text, bold=True)))
            part.append(Segment(one_line(display.subject), ink(palette.text)))
            rest = Trim(tr(", {count} more", count=len(self.calls) - named), ink(palette.muted))
            room = draw_style.width - rest.cell_length
            if named and (named == 4 or width_of(line + part) > room):
                line = [*clip(line, room), rest]
                break
            line += part
        return Drawing([clip(line, draw_style.width)])
