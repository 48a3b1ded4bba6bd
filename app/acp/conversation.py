"""One session of an editor: its agent, the prompts that come in, and the updates and questions that go out."""

import asyncio
import logging
from collections.abc import Sequence
from typing import Literal

import acp
from acp import schema

from jace.agent_core import events as ev
from jace.agent_core.agent import Agent
from jace.agent_core.commands.dispatch import all_commands, run_command
from jace.agent_core.engine.task_set import TaskSet
from jace.agent_core.errors import JaceError, NoModel
from jace.agent_core.events.client import is_command, joined
from jace.agent_core.features.mcp.entry import Entry
from jace.agent_core.features.mcp.feature import McpServers
from jace.agent_core.policy.asking import Answers
from jace.agent_core.settings.config import Config
from jace.agent_core.storage.log import standing
from jace.app.acp.calls import Calls, CallUpdate
from jace.app.acp.prompts import Block, Enclosures, read_prompt
from jace.app.acp.questions import NOBODY, Questions
from jace.app.acp.updates import Update, Updates, aside

log = logging.getLogger(__name__)

StopReason = Literal["end_turn", "max_tokens", "max_turn_requests", "refusal", "cancelled"]

_LIMITS: dict[str, StopReason] = {
    "Reached the limit of": "max_turn_requests",
    "cut off at the model's output limit": "max_tokens",
    "(limits.max_tokens)": "max_tokens",
    "blocked the content": "refusal",
}
"""By words of a turn's reason, the failures that the protocol has a name for. The others are errors."""
_SWITCHING = ("session", "sessions", "resume", "continue")
"""They would put another session behind the id that the editor holds."""
_UNLISTED = (*_SWITCHING, "exit", "keys", "layout", "theme")
_REPLY_FIRST_SECONDS = 0.05
"""An editor drops the updates of a session whose id it has not been told yet."""


class Conversation:
    def __init__(self, editor: acp.Client, config: Config, answers: Answers, resume: str | None, forms: bool) -> None:
        """It blocks."""
        self._editor = editor
        self._calls, self._enclosures = Calls(config.root), Enclosures()
        self.agent = Agent(config, answers=answers, resume=resume, features=[self._calls, self._enclosures])
        self.agent.runner.load_features()
        all_commands(self.agent)  # Their slow imports are done here, off the event loop.
        self.id = resume or self.agent.session_id
        self._resumed = resume is not None
        self._updates = Updates(self.agent)
        self._questions = Questions(editor, self.id, self.agent.config.root, self._calls, forms)
        self._events = self.agent.events()
        self._commands: list[schema.AvailableCommand] = []
        self._trust_asked = False
        self._one_turn, self._in_order = asyncio.Lock(), asyncio.Lock()
        self._prompts, self._chores = TaskSet(), TaskSet()
        self._asking: dict[str, asyncio.Task[None]] = {}

    async def start(self, servers: Sequence[Entry]) -> None:
        if self._resumed:
            await self._replay()
        await self.agent.start()
        for entry in servers:
            self.agent.feature(McpServers).add(entry)
        if self._resumed:
            await self._flush()
        self._chores.start(self._follow())

    async def close(self) -> None:
        self.cancel()
        await self.agent.close()
        await self._chores.stop()

    async def prompt(self, blocks: Sequence[Block]) -> StopReason:
        """Returns once every update of the turn has been sent."""
        work = self._prompts.start(self._respond(blocks))
        try:
            await asyncio.wait([work])
            await self._flush()
            await self._offer_commands()
        finally:
            work.cancel()
        return "cancelled" if work.cancelled() else work.result()

    def cancel(self) -> None:
        if not self._prompts:
            self.agent.cancel()  # A hook can start a turn between prompts.
        for work in self._prompts:
            if not work.cancelling():
                work.cancel()

    # What comes in

    async def _respond(self, blocks: Sequence[Block]) -> StopReason:
        agent = self.agent
        if not self._trust_asked:
            self._trust_asked = True
            await agent.ask_trust()
        prompt, mode = await asyncio.to_thread(read_prompt, blocks, agent.context()), ""
        if is_command(prompt.text):
            if (name := prompt.text.split()[0].lower()).removeprefix("/") in _SWITCHING:
                return await self._end_with(f"{name} is for the terminal. Here, the editor opens and lists sessions.")
            outcome = await run_command(agent, prompt.text)
            if outcome.action and not (outcome.report or outcome.prompt):
                return await self._end_with(f"{name} is for the terminal. Run it in jace-tui.")
            if not outcome.prompt:
                return "end_turn"
            prompt.text, mode = outcome.prompt, outcome.mode
        if agent.endpoint is None:
            raise NoModel(agent.model_problem)
        async with self._one_turn:
            self._enclosures.pending = prompt
            summary = await agent.send(prompt.text, mode)
        if summary.status != "failed":
            return "end_turn" if summary.status == "success" else "cancelled"
        if limit := next((stop for words, stop in _LIMITS.items() if words in summary.reason), None):
            return await self._end_with(summary.reason, limit)
        raise JaceError(summary.reason)

    async def _end_with(self, text: str, reason: StopReason = "end_turn") -> StopReason:
        await self._flush()
        await self._send(aside(text))
        return reason

    # What goes out

    async def _replay(self) -> None:
        for event in standing(self.agent.stored):
            await self._send(*self._updates.replayed(event), await self._calls.update(self.agent.whole(event)))

    async def _follow(self) -> None:
        await asyncio.sleep(_REPLY_FIRST_SECONDS)
        await self._offer_commands()
        while events := await self._events.batch():
            await self._tell(events)

    async def _flush(self) -> None:
        """Even with no events, `_tell` waits for those that `_follow` has in hand."""
        while await self._tell(self._events.ready()):
            pass

    async def _tell(self, events: list[ev.Event]) -> bool:
        async with self._in_order:
            for event in joined(events):
                try:
                    await self._send(*self._updates.live(event), await self._calls.update(self.agent.whole(event)))
                except Exception:
                    log.exception("The editor was not told of %s", type(event).__name__)
                if isinstance(event, ev.QuestionAsked) and self.agent.is_open(event.id):
                    self._asking[event.id] = self._chores.start(self._ask(event))
                elif isinstance(event, ev.QuestionAnswered) and (asking := self._asking.pop(event.id, None)):
                    asking.cancel()
                    await asyncio.wait([asking])
        return bool(events)

    async def _ask(self, asked: ev.QuestionAsked) -> None:
        try:
            answer = await self._questions.ask(asked)
        except Exception:
            log.warning("The editor did not answer a question", exc_info=True)
            answer = NOBODY
        if answer is None and (self._prompts or self.agent.busy):
            self.cancel()
        else:
            self.agent.answer(asked.id, answer or NOBODY)

    async def _offer_commands(self) -> None:
        commands = [
            schema.AvailableCommand.model_validate(
                {"name": one.name, "description": one.summary, "input": {"hint": one.usage} if one.usage else None}
            )
            for one in all_commands(self.agent)
            if one.name not in _UNLISTED
        ]
        if commands != self._commands:
            self._commands = commands
            await self._send(schema.AvailableCommandsUpdate(available_commands=commands))

    async def _send(self, *updates: Update | CallUpdate | schema.AvailableCommandsUpdate | None) -> None:
        for update in filter(None, updates):
            await self._editor.session_update(self.id, update)
