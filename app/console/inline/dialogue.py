"""Questions above the prompt: a row of keys, a text field, or a list to pick from."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from rich.segment import Segment

from jace.agent_core.events.display import Display
from jace.agent_core.events.questions import Option
from jace.agent_core.text import one_line, printable
from jace.agent_core.text.language import tr
from jace.app.console.dialogue import Dismissed, Menu
from jace.app.console.inline.keys import Keypress
from jace.app.console.inline.scrollback import Scrollback
from jace.themes.palette import Palette
from jace.widgets.render.lines import Line, clip, hang, ink, wrap, wrap_text
from jace.widgets.transcript.entry import INDENT

_ROWS = 8
_PREVIEW_ROWS = 4


@dataclass
class Field:
    """A text field, which has the keyboard while it is open. With options, its text filters them."""

    label: str
    secret: bool = False
    options: Sequence[Option] | None = None
    at: int = 0


class InlineDialogue:
    one_key, piped = True, False

    def __init__(self, scrollback: Scrollback, keypress: Keypress, refresh: Callable[[], object]) -> None:
        self.keypress = keypress
        self.field: Field | None = None
        self.drawn_waiting = False
        """The last frame said that keys do not answer yet. They may by now, so another frame must follow."""
        self.buffer = Buffer(multiline=True, on_text_changed=lambda _: self.move(None))
        self._scrollback, self._refresh = scrollback, refresh
        self._reply: asyncio.Future[str | None] | None = None
        self._choosing: asyncio.Task[str] | None = None

    @property
    def open(self) -> bool:
        return bool(self.field or self.keypress.menu)

    def tell(self, text: str, *, heading: bool = False) -> None:
        def draw(width: int, palette: Palette) -> list[Line]:
            lines = wrap_text(text, width - 2, ink(palette.text, bold=heading))
            return hang(lines, [Segment("? ", ink(palette.warning, bold=True))] if heading else INDENT)

        if heading:
            self.keypress.new_question()
        self._refresh()
        self._scrollback.say(draw)

    def preview(self, display: Display) -> None:
        self._scrollback.preview(display)
        self._refresh()

    async def choose(self, menu: Menu) -> str:
        self.keypress.menu = menu
        self._choosing = asyncio.create_task(self.keypress.reply(menu))
        self._refresh()
        try:
            return await self._choosing
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise Dismissed from None
        finally:
            self.keypress.menu = None

    async def read(self, label: str, text: str = "", *, secret: bool = False) -> str | None:
        await self.keypress.pause_in_typing()
        return await self._fill(Field(label, secret), text)

    async def pick(self, title: str, options: Sequence[Option], current: str = "") -> str:
        at = next((index for index, option in enumerate(options) if option.value == current), 0)
        await self.keypress.pause_in_typing()
        if (value := await self._fill(Field(title, options=options, at=at), "")) is None:
            raise Dismissed
        return value

    def submit(self) -> None:
        if self.field is None or self._reply is None or self._reply.done():
            return
        if self.field.options is None:
            self._reply.set_result(self.buffer.text)
        elif matches := self._matches():
            self._reply.set_result(matches[self.field.at].value)

    def back(self) -> None:
        if self._reply and not self._reply.done():
            self._reply.set_result(None)
        elif self._choosing:
            self._choosing.cancel()

    def move(self, step: int | None) -> None:
        """Move through the list, or with `None` to its top."""
        if self.field:
            self.field.at = 0 if step is None else (self.field.at + step) % max(1, len(self._matches()))

    def lines(self, width: int, palette: Palette) -> list[Line]:
        muted, strong = ink(palette.muted), ink(palette.text, bold=True)
        self.drawn_waiting = bool(self.keypress.menu) and not self.keypress.armed
        if menu := self.keypress.menu:
            if self.drawn_waiting:
                return [
                    clip(
                        [
                            Segment(
                                "  " + tr("{title} Keys answer once typing pauses.", title=one_line(menu.title)), muted
                            )
                        ],
                        width,
                    )
                ]
            line: Line = []
            for key in menu.keys:
                name = ("ctrl+" if key.control else "") + key.letter + ("/enter" if key.letter == menu.enter else "")
                line += [Segment(name, ink(palette.accent, bold=True)), Segment(f" {tr(key.label)}   ")]
            line.append(Segment(f"esc {tr('stop') if menu.cancels else tr('close')}", muted))
            return hang(wrap(line, width - 2), INDENT)
        if (field := self.field) is None:
            return []
        keys = tr("enter sends, esc goes back") if field.options is None else tr("type to filter, ↑↓, enter, esc")
        lines = wrap([Segment(one_line(field.label), strong), Segment(f"  {keys}", muted)], width - 2)
        return hang(lines if field.options is None else lines + self._list(field.at, width - 2, palette), INDENT)

    def _list(self, at: int, width: int, palette: Palette) -> list[Line]:
        matches, muted = self._matches(), ink(palette.muted)
        if not matches:
            return [[Segment(tr("Nothing matches."), muted)]]
        first = max(0, min(at - _ROWS // 2, len(matches) - _ROWS))
        lines: list[Line] = []
        for index, option in enumerate(matches[first : first + _ROWS], first):
            style = ink(palette.accent, bold=True) if index == at else None
            label = Segment(f"{'❯' if index == at else ' '} {one_line(option.label)}", style)
            lines.append(clip([label, Segment(f"  {one_line(f'{option.group} {option.note}')}", muted)], width))
        if len(matches) > _ROWS:
            lines.append([Segment("  " + tr("{number} of {count}", number=at + 1, count=len(matches)), muted)])
        preview = matches[at].preview[: width * _PREVIEW_ROWS]
        return lines + (wrap_text(preview, width, muted)[:_PREVIEW_ROWS] if preview else [])

    def _matches(self) -> list[Option]:
        words = self.buffer.text.casefold().split()
        return [
            option
            for option in (self.field and self.field.options) or ()
            if all(word in f"{option.label} {option.note} {option.group}".casefold() for word in words)
        ]

    async def _fill(self, field: Field, text: str) -> str | None:
        self.buffer.reset(Document(printable(text)))
        self.field, self._reply = field, asyncio.get_running_loop().create_future()
        self._refresh()
        try:
            return await self._reply
        finally:
            self.field = None
            self.buffer.reset()
            self._refresh()
