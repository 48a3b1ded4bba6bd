"""One session of an editor: the prompts that come in, and the updates and questions that go out."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import acp
from acp import schema
from msgspec.structs import replace

from jace.agent_core import events as ev
from jace.agent_core.errors import JaceError, SessionClosed
from jace.agent_core.events.client import Batch, CommandInfo, State, half_width, is_command, joined
from jace.agent_core.session import Session
from jace.agent_core.storage.log import not_rewound
from jace.agent_core.task_set import TaskSet
from jace.agent_core.text.language import tr
from jace.app.acp.calls import Calls, CallUpdate
from jace.app.acp.options import Option, options_of, select
from jace.app.acp.prompts import Block, Prompt
from jace.app.acp.questions import NOBODY, Questions
from jace.app.acp.updates import Update, Updates, aside
from jace.app.follower import Follower

log = logging.getLogger(__name__)

StopReason = Literal["end_turn", "max_tokens", "max_turn_requests", "refusal", "cancelled"]

_Offer = schema.AvailableCommandsUpdate | schema.ConfigOptionUpdate

_STOP_REASONS: dict[str, StopReason] = {
    "steps": "max_turn_requests",
    "tokens": "max_tokens",
    "output": "max_tokens",
    "content": "refusal",
}
"""By `Summary.limit`, the failures that the protocol has a name for. The others are errors."""
_SWITCHING = ("session", "sessions", "resume", "continue")
"""The commands that would put another session behind the id that the editor holds."""
_UNLISTED = (*_SWITCHING, "exit", "keys", "layout", "theme")
_REPLY_FIRST_SECONDS = 0.05
"""An editor drops the updates of a session whose id it has not been told yet."""


class Conversation:
    def __init__(self, editor: acp.Client, session: Session, state: State, session_id: str, forms: bool) -> None:
        """`session_id` is the one that the editor knows it by. `forms` says whether the editor can show forms."""
        self.session = session
        self.id = session_id
        self.root = Path(state.status.folder)
        self.options: list[Option] = []
        """The mode, model and thinking level, as the editor has them."""
        self._editor = editor
        self._calls = Calls(session, self.root)
        self._updates = Updates(state)
        self._questions = Questions(editor, self.id, self.root, self._calls, forms)
        self._follower = Follower(session)
        self._commands: list[schema.AvailableCommand] = []
        self._known_to_editor = asyncio.Event()
        self._prompts = 0
        """How many prompts have not been answered yet."""
        self._cancels = 0
        self._tasks = TaskSet()
        self._asking: dict[str, asyncio.Task[None]] = {}

    async def start(self, servers: Sequence[dict[str, Any]], *, resumed: bool) -> None:
        told = await self._replay() if resumed else 0
        await self.session.start()
        await self.session.query("keep_call_details", type(None))
        for entry in servers:
            await self.session.query("add_mcp_server", type(None), entry=entry)
        self.options = await options_of(self.session)
        self._tasks.start(self._follow(told, at_once=resumed))
        self._tasks.start(self._greet())
        if resumed:
            await self._follower.flush()

    async def close(self) -> None:
        self._cancels += 1
        await self.session.close()
        if self._prompts:
            await self._follower.flush()
        await self._tasks.stop()

    async def prompt(self, blocks: Sequence[Block]) -> StopReason:
        """Run a prompt. It returns once every update of the turn has been sent."""
        self._known_to_editor.set()
        self._prompts += 1
        try:
            return await self._respond(blocks)
        finally:
            self._prompts -= 1
            await self._follower.flush()
            await self._offer_commands()

    async def set_option(self, option: str, value: str) -> None:
        await select(self.session, option, value)
        self.options = await options_of(self.session)

    def cancel(self) -> None:
        self._cancels += 1
        self._tasks.start(self.session.cancel())

    # What comes in

    async def _respond(self, blocks: Sequence[Block]) -> StopReason:
        session, cancels = self.session, self._cancels
        if not (await session.state()).status.model:
            # The editor may have had one set up since, in a process of its own.
            await session.query("use_model", type(None), name="", save=False)
        await session.start(ask_trust=True)
        prompt = Prompt(session, self.root)
        await prompt.read(blocks)
        if cancels != self._cancels:
            return "cancelled"
        name = half_width(prompt.text).split()[0].lower()
        if is_command(prompt.text) and name.removeprefix("/") in _SWITCHING:
            return await self._end_with(
                tr("{name} is for the terminal. Here, the editor opens and lists sessions.", name=name)
            )
        enclosed: dict[str, Any] = {"attachments": prompt.attachments, "images": prompt.images}
        if not is_command(prompt.text):
            turn = await session.send(prompt.text, when="turn", always=True, **enclosed)
        elif (result := await session.command(prompt.text, always=True, **enclosed)).turn is not None:
            turn = result.turn
        elif not result.report and (result.view or result.summary.status == "failed"):
            return await self._end_with(tr("{name} is for the terminal. Run it in jace-tui.", name=name))
        else:
            return "cancelled" if result.summary.status == "cancelled" else "end_turn"
        summary = await session.wait(turn)
        if summary.status != "failed":
            return "end_turn" if summary.status == "success" else "cancelled"
        if summary.limit:
            return await self._end_with(summary.reason, _STOP_REASONS[summary.limit])
        raise JaceError(summary.reason)

    async def _end_with(self, text: str, reason: StopReason = "end_turn") -> StopReason:
        await self._follower.flush()
        await self._send(aside(text))
        return reason

    # What goes out

    async def _replay(self) -> int:
        """Tell the stored conversation. Returns the number of the last event that was read."""
        events = [event async for batch in self.session.events(0, until="now", pace=0) for event in batch.events]
        self._updates.count(events)
        for event in not_rewound(lambda: (each for each in events if each.durable)):
            if isinstance(event, ev.ToolFinished) and event.blob and not event.text:
                event = replace(event, text=await self.session.query("blob", str, name=event.blob))
            await self._send(*self._updates.replayed(event), await self._calls.update(event))
        return events[-1].seq

    async def _greet(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._known_to_editor.wait(), _REPLY_FIRST_SECONDS)
        self._known_to_editor.set()
        await self._offer_commands()

    async def _follow(self, after: int, *, at_once: bool) -> None:
        if not at_once:
            await self._known_to_editor.wait()
        await self._follower.follow(self.session.events(after, whole=True, pace=0), self._tell)

    async def _tell(self, batch: Batch) -> None:
        self._updates.state = batch.state
        self._updates.count(batch.events)
        for event in joined(batch.events):
            try:
                await self._send(*self._updates.live(event), await self._calls.update(event))
            except Exception:
                log.exception("The editor was not told of %s", type(event).__name__)
            if isinstance(event, ev.QuestionAsked) and (await self.session.state()).is_open(event.id):
                self._asking[event.id] = self._tasks.start(self._ask(event))
            elif isinstance(event, ev.QuestionAnswered) and (asking := self._asking.pop(event.id, None)):
                asking.cancel()
                await asyncio.wait([asking])
        if any(isinstance(event, ev.StatusChanged) for event in batch.events):
            await self._update_options()

    async def _update_options(self) -> None:
        with suppress(SessionClosed):
            if (options := await options_of(self.session)) != self.options:
                self.options = options
                await self._send(schema.ConfigOptionUpdate(config_options=options))

    async def _ask(self, asked: ev.QuestionAsked) -> None:
        try:
            answer = await self._questions.ask(asked)
        except Exception:
            log.warning("The editor did not answer a question", exc_info=True)
            answer = NOBODY
        if answer is None and (self._prompts or (await self.session.state()).busy):
            self.cancel()
        else:
            await self.session.answer(asked.id, answer or NOBODY)

    async def _offer_commands(self) -> None:
        commands = [
            schema.AvailableCommand.model_validate(
                {"name": one.name, "description": one.summary, "input": {"hint": one.usage} if one.usage else None}
            )
            for one in await self.session.query("commands", list[CommandInfo])
            if one.name not in _UNLISTED
        ]
        if commands != self._commands:
            self._commands = commands
            await self._send(schema.AvailableCommandsUpdate(available_commands=commands))

    async def _send(self, *updates: Update | CallUpdate | _Offer | None) -> None:
        for update in filter(None, updates):
            await self._editor.session_update(self.id, update)
