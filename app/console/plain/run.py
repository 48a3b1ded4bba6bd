"""Runs the plain session: messages and answers are read as lines, and questions printed as lines."""

import asyncio
import contextlib
import os
import re
import time
from collections.abc import AsyncIterator, Callable, Sequence

from jace.agent_core import events as ev
from jace.agent_core.errors import JaceError
from jace.agent_core.events.client import State, half_width, is_command
from jace.agent_core.events.display import Display, local_diff
from jace.agent_core.events.questions import Option
from jace.agent_core.protocol import SessionProtocol
from jace.agent_core.settings.config import Config
from jace.agent_core.text import one_line, revealed
from jace.agent_core.text.language import tr
from jace.app.console.conversation import HUNG_UP, Conversation
from jace.app.console.dialogue import Dismissed, Menu
from jace.app.console.plain.lines import Lines
from jace.app.console.plain.printer import Printer
from jace.app.headless import EXIT_CODES

_PROMPT = "> "


def run_plain(session: SessionProtocol, config: Config) -> int:
    """Start the session, converse and close it. Returns the exit code; raises `JaceError` when it cannot go on."""

    async def run() -> int:
        return await Plain(session, config, await session.state()).run()

    return asyncio.run(run())


def run_setup(session: SessionProtocol, config: Config) -> int:
    """Only connect a model. Returns 0 if there is one in the end."""

    async def run() -> int:
        return await Setup(session, config, await session.state()).run()

    return asyncio.run(run())


class Plain:
    def __init__(self, session: SessionProtocol, config: Config, state: State) -> None:
        self._conversation = Conversation(session, config, state, self)
        self._lines = Lines()
        self._printer = Printer(self._conversation.read_blob, reader_gone=lambda: self._conversation.leave(1))
        self._leaving = False
        self.interactive = self._lines.typed
        self.views = ("terminal",) if self.interactive else ()
        self.dialogue = PlainDialogue(self._conversation, self._lines, self._printer)

    async def run(self) -> int:
        self._printer.line(
            tr("{greeting}\n/help lists the commands. /exit leaves.", greeting=self._conversation.greeting)
        )
        try:
            code = await self._conversation.run()
        finally:
            self._printer.line()
        return code if code or self.interactive else EXIT_CODES[self._conversation.last_status]

    def apply(self, events: Sequence[ev.Event]) -> None:
        self._printer.output_lines = self._conversation.config.settings.console.output_lines
        for event in events:
            self._printer.show(event)

    def give_back(self, text: str) -> None:
        self._printer.line(tr("Not sent: {text}", text=text))

    @contextlib.asynccontextmanager
    async def aside(self) -> AsyncIterator[None]:
        if self._lines.reading:
            raise JaceError("The terminal is in use for a question. Answer that, then run the command again.")
        yield

    def interrupt(self) -> None:
        if self._conversation.cancel():
            self._printer.line()
        elif self.interactive and not self._leaving:
            self._leaving = True
            self._printer.line(tr("Press Ctrl+C again to leave.") + f"\n{_PROMPT}", end="")
        else:
            self._conversation.quit(EXIT_CODES["cancelled"])

    async def converse(self) -> None:
        await self._conversation.settle()
        while (line := await self._next()) is not None:
            self._leaving = False
            if self._conversation.state.busy and line.strip() and not is_command(line):
                self._printer.line(tr("The agent will read that at its next step."))
            self._printer.sent = line
            taken = self._conversation.take(line)
            if taken and re.match(r"\s*(!!|/shell\s+--terminal)", half_width(line), re.IGNORECASE):
                await asyncio.wait([taken])  # The next line is for that command.
        if self.interactive and not os.isatty(0):
            self._conversation.leave(HUNG_UP)
        await self._conversation.settle()
        self._conversation.leave()

    async def _next(self) -> str | None:
        """A person may type while the agent works. A pipe is read only once all before it is done."""
        if not self.interactive:
            await self._offer_prompt()
            return await self._message()
        offer = asyncio.create_task(self._offer_prompt())
        try:
            return await self._message()
        finally:
            offer.cancel()

    async def _offer_prompt(self) -> None:
        await self._conversation.settle()
        self._printer.line(_PROMPT, end="")

    async def _message(self) -> str | None:
        """A line that ends in a backslash goes on in the next."""
        parts: list[str] = []
        while (line := await self._lines.read()) is not None:
            if self.interactive:
                self._printer.echoed()
            else:
                self._printer.write(f"{line}\n")
            parts.append(line.removesuffix("\\"))
            if not line.endswith("\\"):
                break
        return "\n".join(parts) if parts else None


class Setup(Plain):
    """A plain session that ends with its set-up."""

    async def run(self) -> int:
        try:
            return await self._conversation.run()
        finally:
            self._printer.line()

    def interrupt(self) -> None:
        self._conversation.leave(EXIT_CODES["cancelled"])

    async def converse(self) -> None:
        conversation = self._conversation
        starts_by_itself = self.interactive and not conversation.state.status.model
        await conversation.settle()
        if not starts_by_itself:
            conversation.take("/model setup")
            await conversation.settle()
        conversation.leave(0 if conversation.state.status.model else 1)


class PlainDialogue:
    """Questions as printed lines, and answers as read ones."""

    one_key = False

    def __init__(self, conversation: Conversation, lines: Lines, printer: Printer) -> None:
        self._conversation, self._lines, self._printer = conversation, lines, printer
        self.piped = not lines.typed

    def tell(self, text: str, *, heading: bool = False) -> None:
        self._printer.line(text)

    def preview(self, display: Display) -> None:
        self._printer.previewed = display.body
        self.tell(
            revealed(
                f"$ {display.body}"
                if display.kind == "command"
                else local_diff(display.body)
                if display.kind == "diff"
                else display.body
            )
        )

    async def choose(self, menu: Menu) -> str:
        keys = ", ".join(
            f"{key.letter}{key.takes and f' [{tr(key.takes)}]'} {tr(key.label)}".strip() for key in menu.keys
        )
        ready_at = time.monotonic() + self._conversation.config.settings.ui.answer_delay
        while True:
            reply = await self._answer(
                tr("Answer {keys}:", keys=keys) + " ", lambda line: not menu.unforeseen or bool(menu.find(line))
            )
            if not self._lines.typed:
                return reply  # A blank line in a pipe does not count as yes.
            if time.monotonic() >= ready_at:
                return reply or menu.enter
            self.tell(tr("That line came before the question could be read, so it does not count."))

    async def read(self, label: str, text: str = "", *, secret: bool = False) -> str | None:
        if text:
            self.tell(tr("{label}, as it stands:\n{text}", label=label, text=text))
        with self._lines.unechoed() if secret else contextlib.nullcontext():
            asked = tr("{label} (one line; empty keeps it)", label=label) if text else label
            line = await self._line(f"{asked}: ", secret=secret)
        return line or text

    async def pick(self, title: str, options: Sequence[Option], current: str = "") -> str:
        self.tell(title)
        for number, option in enumerate(options, 1):
            notes = ", ".join(
                filter(None, (option.group, option.note, tr("current") if option.value == current else ""))
            )
            self.tell(one_line(f"{number}. {option.label}" + (f" ({notes})" if notes else "")))
        names = {name.casefold(): option.value for option in options for name in (option.label, option.value)}
        names |= {str(number): option.value for number, option in enumerate(options, 1)}

        def fits(line: str) -> bool:
            return not line or line.isdecimal() or line.casefold() in names

        for _ in range(self._conversation.config.settings.console.invalid_answers):
            if not (reply := await self._answer(tr("Number or name (empty for none):") + " ", fits)):
                break
            if (value := names.get(reply.casefold())) is not None:
                return value
            self.tell(
                tr(
                    '"{reply}" is not in the list. Give a number from 1 to {count}.',
                    reply=one_line(reply, 30),
                    count=len(options),
                )
            )
        raise Dismissed

    async def _answer(self, prompt: str, fits: Callable[[str], bool]) -> str:
        """A typed command runs while the question waits. A piped line meant for the prompt ends the question."""
        while True:
            line = await self._line(prompt, fits)
            if not is_command(line):
                return line
            self._conversation.take(line)

    async def _line(self, prompt: str, fits: Callable[[str], bool] | None = None, *, secret: bool = False) -> str:
        self._printer.line(prompt, end="")
        line = await self._lines.read(answer=True)
        if line is None:
            self._printer.write(tr("(end of input)") + "\n")
            raise Dismissed
        if self._lines.typed:
            self._printer.echoed()
        elif fits and line.strip() != "/cancel" and (is_command(line) or not fits(line.strip())):
            self._printer.write(tr("(not answered)") + "\n")
            self._lines.put_back(line)
            raise Dismissed
        else:
            self._printer.write("\n" if secret else f"{line}\n")
        return line.strip()
