"""Questions as printed lines, and answers as read ones."""

import contextlib
import time
from collections.abc import Callable, Sequence

from jace.agent_core.events.client import is_command
from jace.agent_core.events.display import Display
from jace.agent_core.events.questions import Option
from jace.agent_core.text import one_line, revealed
from jace.app.console.conversation import Session
from jace.app.console.dialogue import Dismissed, Menu
from jace.app.console.plain.lines import Lines
from jace.app.console.plain.printer import Printer


class PlainDialogue:
    one_key = False

    def __init__(self, session: Session, lines: Lines, printer: Printer) -> None:
        self._session, self._lines, self._printer = session, lines, printer

    def tell(self, text: str, *, heading: bool = False) -> None:
        self._session.flush()
        self._printer.line(text)

    def preview(self, display: Display) -> None:
        self._printer.previewed = display.body
        self.tell(revealed(f"$ {display.body}" if display.kind == "command" else display.body))

    async def choose(self, menu: Menu) -> str:
        keys = ", ".join(f"{key.letter}{key.takes and f' [{key.takes}]'} {key.label}" for key in menu.keys)
        ready_at = time.monotonic() + self._session.agent.config.settings.ui.answer_delay
        while True:
            reply = await self._answer(f"Answer {keys}: ", lambda line: not menu.unforeseen or bool(menu.find(line)))
            if not self._lines.typed:
                return reply  # A blank line in a pipe is nobody's consent.
            if time.monotonic() >= ready_at:
                return reply or menu.enter
            self.tell("That line came before the question could be read, so it does not count.")

    async def read(self, label: str, text: str = "", *, secret: bool = False) -> str | None:
        if text:
            self.tell(f"{label}, as it stands:\n{text}")
        with self._lines.unechoed() if secret else contextlib.nullcontext():
            line = await self._line(f"{label}{' (one line; empty keeps it)' if text else ''}: ", secret=secret)
        return line or text

    async def pick(self, title: str, options: Sequence[Option], current: str = "") -> str:
        self.tell(title)
        for number, option in enumerate(options, 1):
            notes = ", ".join(filter(None, (option.group, option.note, "current" * (option.value == current))))
            self.tell(one_line(f"{number}. {option.label}" + (f" ({notes})" if notes else "")))
        names = {name.casefold(): option.value for option in options for name in (option.label, option.value)}
        names |= {str(number): option.value for number, option in enumerate(options, 1)}

        def fits(line: str) -> bool:
            return not line or line.isdecimal() or line.casefold() in names

        for _ in range(self._session.agent.config.settings.console.invalid_answers):
            if not (reply := await self._answer("Number or name (empty for none): ", fits)):
                break
            if (value := names.get(reply.casefold())) is not None:
                return value
            self.tell(f'"{one_line(reply, 30)}" is not in the list. Give a number from 1 to {len(options)}.')
        raise Dismissed

    async def _answer(self, prompt: str, fits: Callable[[str], bool]) -> str:
        """A typed command runs while the question waits. A piped line meant for the prompt ends the question."""
        while True:
            line = await self._line(prompt, fits)
            if not is_command(line):
                return line
            self._session.take(line)

    async def _line(self, prompt: str, fits: Callable[[str], bool] | None = None, *, secret: bool = False) -> str:
        self._session.flush()
        self._printer.line(prompt, end="")
        line = await self._lines.read(answer=True)
        if line is None:
            self._printer.write("(end of input)\n")
            raise Dismissed
        if self._lines.typed:
            self._printer.echoed()
        elif fits and line.strip() != "/cancel" and (is_command(line) or not fits(line.strip())):
            self._printer.write("(not answered)\n")
            self._lines.put_back(line)
            raise Dismissed
        else:
            self._printer.write("\n" if secret else f"{line}\n")
        return line.strip()
