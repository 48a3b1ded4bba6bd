"""Runs the plain session."""

import asyncio
from collections.abc import Sequence

from jace.agent_core import events as ev
from jace.agent_core.agent import Agent
from jace.agent_core.events.client import is_command
from jace.app.console.conversation import Session
from jace.app.console.plain.dialogue import PlainDialogue
from jace.app.console.plain.lines import Lines
from jace.app.console.plain.printer import Printer
from jace.app.console.words import greeting
from jace.app.headless import EXIT_CODES

_PROMPT = "> "


def run_plain(agent: Agent) -> int:
    """Start the agent, converse and close it. Returns the exit code; raises `JaceError` when it cannot go on."""

    async def run() -> int:
        return await Plain(agent).run()

    return asyncio.run(run())


class Plain:
    def __init__(self, agent: Agent) -> None:
        self._session = Session(agent, self)
        self._lines = Lines()
        self._printer = Printer(agent, reader_gone=lambda: self._session.leave(1))
        self._leaving = False
        self.interactive = self._lines.typed
        self.dialogue = PlainDialogue(self._session, self._lines, self._printer)

    async def run(self) -> int:
        session = self._session
        self._printer.line(f"{greeting(session.agent)}\n/help lists the commands. /exit leaves.")
        try:
            code = await session.run()
        finally:
            self._printer.line()
        return code if code or self.interactive else EXIT_CODES[session.last_status]

    def apply(self, events: Sequence[ev.Event]) -> None:
        for event in events:
            self._printer.show(event)

    def give_back(self, text: str) -> None:
        self._printer.line(f"Not sent: {text}")

    def interrupt(self) -> None:
        if self._session.cancel():
            self._printer.line()
        elif self.interactive and not self._leaving:
            self._leaving = True
            self._printer.line(f"Press Ctrl+C again to leave.\n{_PROMPT}", end="")
        else:
            self._session.leave(EXIT_CODES["cancelled"])

    async def converse(self) -> None:
        await self._session.settle()
        while (line := await self._next()) is not None:
            self._leaving = False
            if self._session.agent.busy and line.strip() and not is_command(line):
                self._printer.line("The agent will read that at its next step.")
            self._printer.sent = line
            self._session.take(line)
        await self._session.settle()
        self._session.leave()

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
        await self._session.settle()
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
