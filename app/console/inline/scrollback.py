"""Splits the transcript in two: what is finished and printed once, and what still changes."""

import logging
from collections.abc import Callable, Iterable

from markdown_it.token import Token
from rich.segment import Segment

from jace.agent_core import events as ev
from jace.agent_core.events.display import Display
from jace.agent_core.text.language import tr
from jace.themes.palette import Palette
from jace.widgets.render.display import display_lines
from jace.widgets.render.excerpt import settled
from jace.widgets.render.lines import Line, clean, hang, ink, wrap_text
from jace.widgets.render.markdown import parser
from jace.widgets.transcript.builder import TranscriptBuilder
from jace.widgets.transcript.calls import Call, Reads
from jace.widgets.transcript.entry import INDENT, Drawing, DrawStyle, Entry, arrow
from jace.widgets.transcript.notes import Note
from jace.widgets.transcript.sheet import E, Sheet
from jace.widgets.transcript.talk import Answer, Writing
from jace.widgets.transcript.text_store import TextStore

Draw = Callable[[int, Palette], list[Line]]

_log = logging.getLogger(__name__)


class _Aside(Entry):
    """What the front end itself says, such as a question."""

    spaced = False

    def __init__(self, draw: Draw) -> None:
        self._draw = draw

    def source(self) -> str:
        return ""

    def draw(self, draw_style: DrawStyle, previous: Drawing | None) -> Drawing:
        return Drawing(self._draw(draw_style.width, draw_style.palette))


class _Unprinted(Sheet):
    """A sheet that keeps an entry only until it is printed."""

    def add(self, entry: E) -> E:
        self.entries.append(entry)
        return entry

    def touch(self, *entries: Entry) -> None: ...

    def reset(self, entries: Iterable[Entry] = ()) -> None:
        """Drop the entries that still run. Those that are printed cannot be taken back."""
        self.entries = [entry for entry in self.entries if not entry.running]


class Scrollback:
    def __init__(self, style: DrawStyle, read_blob: Callable[[str], str]) -> None:
        self._previewed: set[str] = set()
        """Diffs that a question has printed, so that their calls do not print them again."""
        self._sheet = _Unprinted(style)
        self._builder = TranscriptBuilder(self._sheet, TextStore(read_blob), ev.MAIN)
        self._last: Entry | None = None
        self._answered = ""
        """The part of the streaming answer that is printed."""
        self._tail: tuple[DrawStyle, Drawing] | None = None

    def apply(self, events: Iterable[ev.Event]) -> None:
        for event in events:
            if isinstance(event, ev.Retrying | ev.DeltasWithdrawn) and event.agent_id == ev.MAIN:
                if isinstance(event, ev.DeltasWithdrawn) and self._answered.strip():
                    self._builder.add(Note("·", event.note, "muted"))
                self._answered = ""
            elif isinstance(event, ev.TurnStarted):
                self._previewed.clear()
            self._builder.apply(event)

    def say(self, draw: Draw) -> None:
        self._builder.add(_Aside(draw))

    def preview(self, display: Display) -> None:
        self._previewed.add(settled(display.body).strip("\n"))
        self.say(lambda width, palette: hang(display_lines(display, width - 2, palette), INDENT))

    def finished(self, style: DrawStyle) -> list[Line]:
        """The lines that will not change any more. Each is returned once."""
        entries = [entry for entry in self._sheet.entries if not entry.withdrawn]
        growing = _growing_reads(entries)
        lines: list[Line] = []
        self._sheet.entries = []
        for entry in entries:
            if isinstance(entry, Answer):
                lines += self._finished_blocks(entry, style)
                done = entry.finish is not None
            else:
                done = entry not in growing and (isinstance(entry, Reads) or not entry.running)
                if done and not entry.hidden:
                    lines += self._print(entry, style)
            if not done:
                self._sheet.entries.append(entry)
        return lines

    def live(self, style: DrawStyle) -> list[Line]:
        lines: list[Line] = []
        above = self._last
        for entry in self._sheet.entries:
            if isinstance(entry, Answer):
                drawing = self._rest(entry).draw(
                    style, self._tail[1] if self._tail and self._tail[0] == style else None
                )
                self._tail = style, drawing
                lines += _gap(above, entry) + drawing.lines
            elif not entry.hidden:
                lines += _gap(above, entry) + _drawn(entry, style)
            above = above if entry.hidden else entry
        return lines

    def _finished_blocks(self, answer: Answer, style: DrawStyle) -> list[Line]:
        part = self._rest(answer)
        if answer.finish is None:
            part.text, part.finish = part.text[: _open_block(part.text)], "stop"
        self._answered = "" if answer.finish else self._answered + part.text
        return self._print(part, style) if part.text.strip() or part.finish in ("length", "interrupted") else []

    def _rest(self, answer: Answer) -> Answer:
        rest = Answer()
        rest.text, rest.finish = answer.text.removeprefix(self._answered), answer.finish
        return rest

    def _print(self, entry: Entry, style: DrawStyle) -> list[Line]:
        above, self._last = self._last, entry
        output: list[Line] = []
        # Nothing can be opened later, so what the user would want to open is shown now.
        if isinstance(entry, Call) and entry.by_user and (text := entry.in_full().body):
            entry.chosen, output = False, hang(wrap_text(text, style.width - 4, None), INDENT * 2)
        elif isinstance(entry, Call) and entry.status == "ok" and entry.display.kind in ("diff", "command"):
            entry.chosen = not entry.display.folded and entry.in_full().body not in self._previewed
        elif isinstance(entry, Call) and entry.status == "error" and entry.display.kind == "command":
            entry.chosen = not entry.display.folded
        return _gap(above, entry) + _drawn(entry, style) + output


def _growing_reads(entries: list[Entry]) -> list[Entry]:
    """Runs of reads, with their calls, whose one line may still change."""
    growing: list[Entry] = []
    for index, run in enumerate(entries):
        if isinstance(run, Reads):
            ended = any(later not in run.calls and not isinstance(later, Writing) for later in entries[index + 1 :])
            if not ended or any(call.running for call in run.calls):
                growing += [run, *run.calls]
    return growing


def _open_block(text: str) -> int:
    """Where the last block of Markdown starts. An unfinished line does not count, as it may yet join a list."""
    whole = text[: text.rfind("\n") + 1]
    tokens: list[Token] = []
    parser().block.parse(clean(whole), parser(), {}, tokens)
    starts = [token.map[0] for token in tokens if token.level == 0 and token.map]
    return sum(len(line) + 1 for line in whole.split("\n")[: starts[-1]]) if len(starts) > 1 else 0


def _gap(above: Entry | None, below: Entry) -> list[Line]:
    return [[]] if above and (above.spaced or (below.spaced and not above.introduces)) else []


def _drawn(entry: Entry, style: DrawStyle) -> list[Line]:
    """An entry's lines, without the arrows and hints of a screen on which blocks can be opened."""
    try:
        drawing = entry.draw(style, None)
    except Exception as error:
        _log.exception("Could not draw an entry")
        return wrap_text(tr("✗ This could not be shown: {error}", error=error), style.width, ink(style.palette.error))
    arrows: tuple[Segment, ...] = (arrow(True, style.palette), arrow(False, style.palette))
    lines = [INDENT + line[1:] if line and line[0] in arrows else line for line in drawing.lines]
    if drawing.more is not None:
        lines[drawing.more] = [segment for segment in lines[drawing.more] if tr("click to read") not in segment.text]
    return lines
