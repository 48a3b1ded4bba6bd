"""The few rows at the bottom that are redrawn, with their status line, and printing above them."""

import contextlib
import os
import time
from collections.abc import AsyncIterator, Callable
from typing import Any, Protocol

from prompt_toolkit.application import Application, in_terminal
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition, has_completions
from prompt_toolkit.formatted_text import ANSI
from prompt_toolkit.key_binding import KeyBindingsBase
from prompt_toolkit.layout import AnyContainer, ConditionalContainer, Dimension, HSplit, Layout, VerticalAlign, Window
from prompt_toolkit.layout.controls import BufferControl, FormattedTextControl
from prompt_toolkit.layout.menus import CompletionsMenu
from prompt_toolkit.layout.processors import ConditionalProcessor, PasswordProcessor, TabsProcessor
from prompt_toolkit.output import Output, create_output
from prompt_toolkit.renderer import Renderer
from prompt_toolkit.styles import BaseStyle, Style
from prompt_toolkit.widgets import SearchToolbar
from rich.cells import cell_len
from rich.segment import Segment

from jace.agent_core import events as ev
from jace.agent_core.events.display import mode_name
from jace.agent_core.events.ledger import Bill
from jace.agent_core.events.search import IndexProgress
from jace.agent_core.text import one_line, tokens
from jace.agent_core.text.language import marked, tr
from jace.app.console.inline.dialogue import InlineDialogue
from jace.app.console.inline.paint import colour_depth, paint
from jace.themes.palette import Palette
from jace.widgets.render.lines import Line, clip, ink, width_of
from jace.widgets.transcript.entry import elapsed, spinner

_IDLE_KEYS = ("/help", marked("shift+tab mode"), marked("ctrl+j new line"))
_RUNNING_KEYS = (marked("esc stop"), marked("enter steer"), marked("tab queue"))
_FOCUS_REPORTS = "\x1b[?1004h", "\x1b[?1004l"
_ONE_FRAME = "\x1b[?2026h", "\x1b[?2026l"
_ESCAPE_WAIT = 0.05
_MENU_ROWS = 6
_STYLE = {
    "sign": "bold",
    "completion-menu": "noinherit",
    "completion-menu.completion.current": "noinherit reverse",
    "completion-menu.completion": "noinherit",
    "completion-menu.meta.completion": "noinherit italic",
    "completion-menu.meta.completion.current": "noinherit italic",
    "scrollbar.background": "noinherit",
    "scrollbar.button": "noinherit reverse",
}


class Status:
    def __init__(self) -> None:
        self.flash = ""
        """Shown in place of the keys."""
        self._status: ev.StatusChanged | None = None
        self._context = ""
        self._started = 0.0

    def apply(self, event: ev.Event) -> None:
        match event:
            case IndexProgress():
                self.flash = event.text
            case ev.StatusChanged():
                self._status = event
            case ev.ContextMeasured(agent_id=ev.MAIN):
                used = ("~" if event.estimated else "") + tokens(event.used)
                self._context = f"{used}/{tokens(event.window)}" if event.window else tr("{count} tokens", count=used)
            case ev.TurnStarted(agent_id=ev.MAIN):
                self._started = event.time
            case ev.TurnEnded(agent_id=ev.MAIN):
                self._started = 0.0

    def line(self, width: int, palette: Palette, bill: Bill, *, busy: bool, asking: bool) -> Line:
        if (status := self._status) is None:
            return []
        muted, now = ink(palette.muted), time.time()
        running = tr("running") + (elapsed(now - self._started)[1:] if self._started else "")
        facts = (
            (one_line(status.model, max(12, width // 4)) or tr("no model"), palette.text),
            (mode_name(status.mode) if status.mode != "react" else "", palette.accent),
            (
                status.permissions_shown,
                palette.muted if status.permissions_shown == mode_name("ask") else palette.warning,
            ),
            (tr("waiting for you"), palette.warning) if asking else (running if busy else "", palette.accent),
            (self._context, palette.muted),
            (bill.local_amount if bill.cost else "", palette.muted),
        )
        parts = [part for text, colour in facts if text for part in (Segment(" · ", muted), Segment(text, ink(colour)))]
        line = [spinner(now, palette) if busy and not asking else Segment("  "), *parts[1:]]
        if self.flash:
            return clip([Segment(f"  {self.flash}", ink(palette.warning))], width)
        for keys in map(tr, () if asking else _RUNNING_KEYS if busy else _IDLE_KEYS):
            if width_of(line) + cell_len(keys) + 3 <= width:
                line.append(Segment(f"   {keys}", muted))
        return clip(line, width)


class Content(Protocol):
    palette: Palette

    def finished(self, width: int) -> list[Line]: ...

    def live(self, width: int, rows: int) -> list[Line]: ...

    def status(self, width: int) -> Line: ...


class _Renderer(Renderer):
    """Erases the extra rows too that a terminal has made above the cursor by getting narrower."""

    def __init__(self, style: BaseStyle, output: Output, above: Callable[[], list[Line]]) -> None:
        self._drawn: list[Line] = []
        self._above = above
        super().__init__(style, output)

    def render(self, app: Application[Any], layout: Layout, is_done: bool = False) -> None:
        self._drawn = self._above()
        super().render(app, layout, is_done)

    def erase(self, leave_alternate_screen: bool = True) -> None:
        columns = max(1, self.output.get_size().columns)
        self.output.cursor_up(sum(max(0, width_of(line) - 1) // columns for line in self._drawn))
        self._drawn = []
        super().erase(leave_alternate_screen)


class Screen(Application[None]):
    def __init__(
        self, content: Content, prompt: Buffer, dialogue: InlineDialogue, keys: KeyBindingsBase, prompt_rows: int
    ) -> None:
        self._content, self._dialogue, self._prompt_rows = content, dialogue, prompt_rows
        self._above: list[Line] = []
        self._printing = False
        search = SearchToolbar(
            backward_search_prompt="  " + tr("history:") + " ",
            forward_search_prompt="  " + tr("history:") + " ",
            ignore_case=True,
        )
        tabs = TabsProcessor(char1=" ", char2=" ")
        secret = Condition(lambda: bool(dialogue.field and dialogue.field.secret))
        filling = Condition(lambda: dialogue.field is not None)
        self._prompt = self._editor(
            BufferControl(prompt, [tabs], search_buffer_control=search.control, preview_search=True), "›"
        )
        self._field = self._editor(
            BufferControl(dialogue.buffer, [tabs, ConditionalProcessor(PasswordProcessor(), secret)]), "»"
        )
        rows: list[AnyContainer] = [
            self._text(lambda: self._above),
            ConditionalContainer(self._field, filling),
            ConditionalContainer(self._prompt, ~filling),
            ConditionalContainer(CompletionsMenu(max_height=_MENU_ROWS, z_index=0), has_completions),
            search,
            self._text(lambda: [content.status(self.width)]),
        ]
        output = create_output()
        # Nothing here needs the cursor's row, and a late report of it would land in the shell.
        output.enable_cpr = False  # type: ignore[attr-defined]
        super().__init__(
            Layout(HSplit(rows, align=VerticalAlign.TOP), self._prompt),
            style=Style.from_dict(_STYLE),
            key_bindings=keys,
            color_depth=colour_depth(),
            erase_when_done=True,
            terminal_size_polling_interval=None,
            output=output,
            before_render=lambda _: self._prepare(),
            after_render=lambda _: self._end_frame(),
        )
        self.renderer = _Renderer(self.renderer.style, output, lambda: self._above)
        self.ttimeoutlen = self.timeoutlen = _ESCAPE_WAIT

    @property
    def width(self) -> int:
        """The columns to draw in. The last stays free, since terminals differ on what writing to it does."""
        return max(10, self.output.get_size().columns - 1)

    async def converse(self) -> None:
        self.write(_FOCUS_REPORTS[0])
        try:
            await self.run_async(set_exception_handler=False, handle_sigint=False)
        finally:
            self.write(_FOCUS_REPORTS[1])

    @contextlib.asynccontextmanager
    async def aside(self) -> AsyncIterator[None]:
        """Lend the terminal to another program."""
        async with in_terminal():
            self.write(_FOCUS_REPORTS[1])
            try:
                yield
            finally:
                self.write(_FOCUS_REPORTS[0])

    def write(self, codes: str) -> None:
        try:
            self.output.write_raw(codes)
            self.output.flush()
        except OSError:
            # After a hang-up there is no terminal, and Python would fail to flush to it at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.output.fileno())

    def print(self, lines: list[Line]) -> None:
        if lines:
            self.write(paint(lines, self._content.palette).replace("\n", "\r\n") + "\r\n")

    def focus_input(self) -> None:
        if self._dialogue.field or not self.layout.is_searching:
            self.layout.focus(self._field if self._dialogue.field else self._prompt)

    def _prepare(self) -> None:
        lines, before = self._content.finished(self.width), self._above
        self.focus_input()
        question = self._dialogue.lines(self.width, self._content.palette)
        typed = min(self._prompt_rows, self.current_buffer.document.line_count)
        room = max(0, self.output.get_size().rows - len(question) - typed - _MENU_ROWS - 2)
        self._above = [*self._content.live(self.width, room), [], *question]
        # A row that is only overwritten keeps its old length when the terminal wraps it.
        if lines or any(width_of(new) < width_of(old) for new, old in zip(self._above, before, strict=False)):
            self._printing = True
            self.output.write_raw(_ONE_FRAME[0])
            self.renderer.erase()
            self.print(lines)

    def _end_frame(self) -> None:
        if self._printing:
            self._printing = False
            self.write(_ONE_FRAME[1])

    def _text(self, lines: Callable[[], list[Line]]) -> Window:
        control = FormattedTextControl(lambda: ANSI(paint(lines(), self._content.palette)))
        return Window(control, dont_extend_height=True)

    def _editor(self, control: BufferControl, sign: str) -> Window:
        return Window(
            control,
            height=Dimension(min=1, max=self._prompt_rows),
            dont_extend_height=True,
            wrap_lines=True,
            get_line_prefix=lambda line, wrapped: [("class:sign", "  " if line or wrapped else f"{sign} ")],
        )
