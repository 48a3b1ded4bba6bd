"""Entries for tool calls, and for runs of reads."""

import time
from collections.abc import Callable

from rich.segment import Segment

from jace.agent_core.display import Display
from jace.agent_core.events import ToolFinished, ToolStatus
from jace.agent_core.text import duration, one_line
from jace.themes.palette import Palette
from jace.widgets.render.display import command_lines
from jace.widgets.render.excerpt import excerpt
from jace.widgets.render.lines import Line, clean, clip, hang, ink, text_of, width_of
from jace.widgets.transcript.entry import INDENT, OPEN_LINES, Drawing, Entry, Pen, arrow, more_line, spinner
from jace.widgets.transcript.talk import elapsed

_LIVE_LINES = 6
_LIVE_CHARACTERS = 16_000
_UNASKED_LINES = 16
"""What an entry shows when it opened by itself. A diff of this size stays open."""
_SIGNS = {"ok": "✓", "error": "✗"}


class Call(Entry):
    spaced = False
    foldable = True

    def __init__(self, display: Display, started: float) -> None:
        self.running = True
        self.status: ToolStatus | None = None
        self.reads: Reads | None = None
        self._display = display
        self._started = started
        self._seconds = 0.0
        self._text = ""
        self._blob = ""

    def add_output(self, text: str) -> None:
        self._text = (self._text + text)[-_LIVE_CHARACTERS:]

    def finish(self, event: ToolFinished) -> None:
        self.running = False
        self.status, self._display, self._seconds = event.status, event.display, event.seconds
        self._text, self._blob = "" if event.blob else event.text, event.blob

    def abandon(self) -> None:
        self.running, self.status = False, "interrupted"

    @property
    def hidden(self) -> bool:
        return self._grouped() and self.reads is not None and not self.reads.open

    def opens_itself(self) -> bool:
        if self.running:
            return bool(self._text)
        if self.status == "ok":
            body = self._display.body
            return self._display.kind == "diff" and bool(body) and body.count("\n") <= _UNASKED_LINES
        return self.status in ("error", "denied", "interrupted")

    def display(self) -> Display:
        return self._display

    def source(self, read_blob: Callable[[str], str]) -> str:
        return read_blob(self._display.log) if self._display.log else self._detail(read_blob)[0]

    def draw(self, pen: Pen, previous: Drawing | None) -> Drawing:
        margin = INDENT if self._grouped() else []
        width = pen.width - width_of(margin)
        head = self._head(width, pen.palette)
        if not self.open:
            return Drawing([margin + head])
        lines, more = self._body(width - 4, pen, cut_subject="…" in text_of(head))
        inset = [*margin, *INDENT, *INDENT]
        return Drawing([margin + head, *hang(lines, inset, inset)], None if more is None else more + 1)

    def _grouped(self) -> bool:
        return self.reads is not None and not self.reads.hidden

    def _detail(self, read_blob: Callable[[str], str]) -> tuple[str, str]:
        """The text to show, and its kind."""
        display = self._display
        if display.kind != "command" and display.body and self.status in ("ok", None) and not self._is_live():
            return display.body, display.kind
        # A call that went wrong shows why, not the change that it would have made.
        text = read_blob(self._blob) if self._blob else self._text
        return text, display.kind if self.status == "ok" and display.kind in ("code", "markdown") else "text"

    def _is_live(self) -> bool:
        return self.running and bool(self._text)

    def _head(self, width: int, palette: Palette) -> Line:
        display, muted = self._display, ink(palette.muted)
        facts = _note(display, palette)
        if self.status is None:
            now = time.time()
            sign = spinner(now, palette)
            facts.append(Segment(elapsed(now - self._started), muted))
        else:
            colour = ink({"ok": palette.success, "error": palette.error}.get(self.status, palette.warning))
            sign = Segment(_SIGNS.get(self.status, "⊘") + " ", colour)
            if self.status not in _SIGNS:
                facts = [Segment(f"  {self.status}", colour)]
            if self._seconds >= 0.05:
                facts.append(Segment(f"  {duration(self._seconds)}", muted))
        title = [
            arrow(self.open, palette),
            sign,
            Segment(one_line(display.verb), ink(palette.text, bold=True)),
            Segment(f" {one_line(display.subject, 400)}".rstrip(), ink(palette.text)),
        ]
        return clip(clip(title, max(width // 2, width - width_of(facts))) + facts, width)

    def _body(self, width: int, pen: Pen, cut_subject: bool) -> tuple[list[Line], int | None]:
        display, palette = self._display, pen.palette
        is_command = display.kind == "command"
        lines: list[Line] = []
        if self.chosen and is_command and (cut_subject or "\n" in display.subject.strip()):
            lines = command_lines(clean(display.subject), width, palette)
        elif self.chosen and cut_subject:
            lines = excerpt(display.subject, "text", "", width, palette, _UNASKED_LINES)[0]
        limit = OPEN_LINES if self.chosen else _LIVE_LINES if self.running else _UNASKED_LINES
        text, kind = self._detail(pen.read_blob)
        if not text.strip():
            return lines or ([] if self.running else [[Segment("No output", ink(palette.muted, italic=True))]]), None
        # A command's verdict is at the end of its output.
        from_end = is_command or self._is_live()
        shown, left_out = excerpt(text, kind, display.path, width, palette, limit, from_end=from_end)
        if not left_out or self.running:
            return lines + shown, None
        more = more_line(left_out, width, palette)
        if from_end:
            return [*lines, more, *shown], len(lines)
        return [*lines, *shown, more], len(lines) + len(shown)


class Reads(Entry):
    """One line for the reads that follow it. It shows once there are two, and a read that fails leaves it."""

    spaced = False
    foldable = True

    def __init__(self) -> None:
        self.calls: list[Call] = []

    @property
    def hidden(self) -> bool:
        return len(self.calls) < 2

    def opens_itself(self) -> bool:
        # A read that the user is looking at must not vanish when the next one arrives.
        return bool(self.calls and self.calls[0].chosen)

    def toggle(self) -> list[Entry]:
        return [*super().toggle(), *self.calls]

    def estimate(self, width: int) -> int:
        return 1

    def source(self, read_blob: Callable[[str], str]) -> str:
        return "\n".join(f"{call.display().verb} {call.display().subject}" for call in self.calls)

    def draw(self, pen: Pen, previous: Drawing | None) -> Drawing:
        palette = pen.palette
        self.running = any(call.running for call in self.calls)
        sign = spinner(time.time(), palette) if self.running else Segment("✓ ", ink(palette.success))
        line = [arrow(self.open, palette), sign]
        verb = ""
        for named, call in enumerate(self.calls):
            display = call.display()
            part = [Segment(", ", ink(palette.muted))] if named else []
            if display.verb != verb:
                verb = display.verb
                part.append(Segment(f"{one_line(verb)} ", ink(palette.text, bold=True)))
            part.append(Segment(one_line(display.subject), ink(palette.text)))
            rest = Segment(f", {len(self.calls) - named} more", ink(palette.muted))
            room = pen.width - len(rest.text)
            if named and (named == 4 or width_of(line + part) > room):
                line = [*clip(line, room), rest]
                break
            line += part
        return Drawing([clip(line, pen.width)])


def _note(display: Display, palette: Palette) -> Line:
    note = one_line(display.note, 60)
    if not (display.added or display.removed):
        return [Segment(f"  {note}", ink(palette.muted))] if note else []
    colours = {"+": palette.success, "−": palette.error}
    words = (note or f"+{display.added} −{display.removed}").split()
    return [Segment(" "), *(Segment(f" {word}", ink(colours.get(word[0], palette.muted))) for word in words)]
