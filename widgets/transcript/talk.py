"""Entries for what the user and the model say."""

import time

from rich.segment import Segment
from rich.style import Style

from jace.agent_core.events import UserMessage
from jace.agent_core.events.display import Display
from jace.agent_core.events.messages import Finish
from jace.agent_core.text import one_line, printable, tokens
from jace.agent_core.text.language import marked, tr
from jace.themes.palette import Palette
from jace.widgets.render.lines import Line, Trim, as_trim, clip, fill, hang, ink, wrap_text
from jace.widgets.render.markdown import MarkdownStream
from jace.widgets.transcript.entry import (
    INDENT,
    OPEN_LINES,
    Drawing,
    DrawStyle,
    Entry,
    Working,
    arrow,
    elapsed,
    more_line,
    prose_height,
    spinner,
    whole_seconds,
)

_THINKING_LINES = 4
_ENDINGS = {"interrupted": marked("⊘ Interrupted"), "length": marked("! Cut off at the model's output limit")}


class UserEntry(Entry):
    """A message of the user."""

    def __init__(self, message: UserMessage) -> None:
        self._text = message.shown
        self._attached = [attachment.local_source or attachment.source for attachment in message.attachments]
        self._attached += [image.source or tr("image") for image in message.images]

    def estimate(self, width: int) -> int:
        return min(OPEN_LINES, prose_height(self._text, width)) + len(self._attached)

    def source(self) -> str:
        return "\n".join([printable(self._text), *map(one_line, self._attached)])

    def draw(self, draw_style: DrawStyle, previous: Drawing | None) -> Drawing:
        palette, width, muted = draw_style.palette, draw_style.width - 3, ink(draw_style.palette.muted)
        lines, more = _opening(self, self._text.strip("\n"), width, ink(palette.text, bold=True), palette)
        lines += [clip([Trim("+ ", muted), Segment(one_line(name), muted)], width) for name in self._attached]
        lines = hang(lines, [Segment("› ", ink(palette.accent, bold=True))])
        return Drawing([fill(line, draw_style.width, palette.surface) for line in lines], more)


class Answer(Entry):
    """The model's reply."""

    def __init__(self) -> None:
        self.text = ""
        self.finish: Finish | None = None

    def estimate(self, width: int) -> int:
        return prose_height(self.text, width)

    def in_full(self) -> Display:
        return Display(verb=marked("Answer"), kind="markdown", body=self.text)

    def source(self) -> str:
        return printable(self.text)

    def draw(self, draw_style: DrawStyle, previous: Drawing | None) -> Drawing:
        stream = (previous and previous.stream) or MarkdownStream(draw_style.width - 2, draw_style.palette)
        # The last words of a long block show first, and its exact form follows.
        draft = self.finish is not None and stream.drafted and not (previous and previous.draft)
        final = self.finish is not None and not draft
        lines = stream.lines(self.text, final=final)
        if self.finish in _ENDINGS:
            lines += map(
                as_trim, wrap_text(tr(_ENDINGS[self.finish]), draw_style.width - 2, ink(draw_style.palette.warning))
            )
        return Drawing(hang(lines, INDENT, INDENT), stream=None if final else stream, draft=draft)


class Thought(Entry):
    """The model's reasoning: its newest lines while it thinks, and one line afterwards."""

    spaced = False
    introduces = True
    foldable = True

    def __init__(self, started: float) -> None:
        self.text = ""
        self.running = True
        self.started = started
        self.seconds = 0.0

    def opens_itself(self) -> bool:
        return self.running

    def in_full(self) -> Display:
        return Display(verb=marked("Thinking"), body=self.text)

    def source(self) -> str:
        return printable(self.text)

    def draw(self, draw_style: DrawStyle, previous: Drawing | None) -> Drawing:
        palette, width = draw_style.palette, draw_style.width - 4
        head = [arrow(self.open, palette)]
        if self.running:
            now = time.time()
            head += [spinner(now, palette), Trim(tr("Thinking") + elapsed(now - self.started), ink(palette.muted))]
        else:
            length = whole_seconds(max(1, round(self.seconds)))
            head.append(
                Trim(tr("Thought for {time}", time=length) if self.seconds else tr("Thought"), ink(palette.muted))
            )
        if not self.open:
            return Drawing([clip(head, draw_style.width)])
        style = ink(palette.muted, italic=True)
        more = None
        if self.running and self.peek is None:
            shown = OPEN_LINES if self.chosen else _THINKING_LINES
            # Moving the start in whole strides keeps the lines from re-wrapping with every word.
            stride = 2 * shown * max(1, width)
            newest = self.text[max(0, len(self.text) // stride - 1) * stride :].strip()
            lines = [line for line in wrap_text(newest, width, style) if line and line[0].text][-shown:]
        else:
            lines, more = _opening(self, self.text.strip(), width, style, palette)
        bar = [Segment("  │ ", ink(palette.border))]
        return Drawing([clip(head, draw_style.width), *hang(lines, bar, bar)], more and more + 1)


class Writing(Working):
    """A tool call that the model has not finished writing."""

    def __init__(self) -> None:
        self.name = ""
        self.characters = 0

    def source(self) -> str:
        return tr("writing {call}, {size}", call=one_line(self.name) or tr("a call"), size=tokens(self.characters))


def _opening(entry: Entry, text: str, width: int, style: Style, palette: Palette) -> tuple[list[Line], int | None]:
    """The start of a long text, and the line that leads to the rest. A search sees all of it."""
    if entry.peek is not None:
        return wrap_text(text, width, style), None
    room = 4 * OPEN_LINES * width
    lines = wrap_text(text[:room], width, style)
    if len(lines) <= OPEN_LINES + 1 and len(text) <= room:
        return lines, None
    left_out = len(lines[OPEN_LINES:]) + max(text.count("\n", room), len(text[room:]) // width)
    return [*lines[:OPEN_LINES], more_line(left_out, width, palette)], min(len(lines), OPEN_LINES)
