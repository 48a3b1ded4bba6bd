"""Joins compression to every run of an agent. It must be the last hook, so that it sees what the others add."""

import asyncio
from collections.abc import Sequence
from typing import Any, Literal
from weakref import WeakKeyDictionary

from msgspec import Struct, field
from msgspec.structs import replace

from jace.agent_core.context.history import Count, History
from jace.agent_core.context.size import Thresholds, prompt_size, size
from jace.agent_core.engine.feature import Feature
from jace.agent_core.engine.run import Run, Stop
from jace.agent_core.engine.runner import Runner
from jace.agent_core.errors import JaceError
from jace.agent_core.events import Cleared, Event, Notice, Rewound
from jace.agent_core.events.board import AgentEnded
from jace.agent_core.events.context import BreakerClosed
from jace.agent_core.features.compression.compressor import Compressor, breaker_is_open, marks_of
from jace.agent_core.features.compression.recall import Recall
from jace.agent_core.llm.failures import ModelError
from jace.agent_core.llm.tokens import estimate_message
from jace.agent_core.text import tokens
from jace.agent_core.text.language import Message, tr
from jace.agent_core.tools.base import Tool

_OVERFLOWS = 4
"""How many times in a row a request may overflow the window before Jace gives up."""


class _Conversation(Struct):
    """What is known of one conversation."""

    compressor: Compressor
    calls: set[int] = field(default_factory=set)
    stalls: int = 0
    overflows: int = 0
    counted: tuple[Count, int] | None = None
    """The server's count before the last, with its epoch."""
    warned_of_loss: bool = False


class Compression(Feature):
    routine = ()

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._conversations: WeakKeyDictionary[History, _Conversation] = WeakKeyDictionary()

    def tools(self) -> Sequence[Tool[Any]]:
        return [Recall()]

    def apply(self, event: Event) -> None:
        """Cancel the summary of a conversation that is over."""
        if isinstance(event, Cleared | Rewound | AgentEnded):
            for history, state in list(self._conversations.items()):
                if history.agent_id == event.agent_id:
                    state.compressor.summaries.cancel()

    async def stop(self) -> None:
        tasks = [state.compressor.summaries.writing for state in list(self._conversations.values())]
        await asyncio.gather(*(task for task in tasks if task and task.cancel()), return_exceptions=True)

    async def before_request(self, run: Run) -> None:
        state = self._conversation(run.history)
        if run.steps == 0:
            state.calls.clear()
            state.stalls = 0
        state.overflows = 0
        _check_for_loss(run, state)
        async with state.compressor.busy:
            if marks := marks_of(run):
                made = set()
                if size(run.history).used >= marks.compact_at:
                    await self._announce_compaction(run)
                    made = _calls(run.history)
                if await state.compressor.fit(run, marks):
                    state.counted = None
                    _check_progress(run, state, made, marks)

    async def on_model_error(self, run: Run, error: ModelError) -> bool:
        state = self._conversation(run.history)
        if error.kind != "overflow" or state.overflows == _OVERFLOWS:
            return False
        state.overflows, state.counted = state.overflows + 1, None
        before, known = size(run.history).used, run.spec.model.endpoint.context_window
        named = error.limit if error.limit != known else None
        if not named and (marks := marks_of(run)) and before > marks.stop_at:
            # A fallback with a smaller window took over the request, so there is nothing to learn.
            await self._announce_compaction(run)
            return await state.compressor.fit(run, marks)
        # A server that refuses what should fit the limit it names counts more than Jace does, or counts the reply.
        window = named or min(before, known or before) * 9 // 10
        # A guess that leaves no room to work would end every later turn of the session, so it is not kept.
        if named or window >= 2 * prompt_size(run.history):
            run.spec.model.learn_window(window)
            text = tr(
                "The server refused the request as too long. Jace now takes its window to be {tokens} tokens.",
                tokens=tokens(window),
            )
            run.context.emit(Notice(level="warning", text=text))
        else:
            window = 2 * prompt_size(run.history)
        marks = Thresholds.of(window, run.context.config.settings.context)
        await self._announce_compaction(run)
        state.compressor.drop(run, marks, goal=min(before, marks.compact_at) * 2 // 3)
        state.compressor.clip(run, marks)
        changed = size(run.history).used < before or run.spec.model.endpoint.context_window != known
        return changed or state.overflows == 1

    async def compress(self, run: Run, level: Literal["micro", "summary", "full"], focus: str = "") -> bool:
        """Compress as the user asked. Returns whether the conversation became smaller."""
        compressor, used = self._conversation(run.history).compressor, size(run.history).used
        settings = run.context.config.settings.context
        marks = marks_of(run) or Thresholds.of(max(2 * used, settings.large_window), settings)
        if compressor.busy.locked():
            raise JaceError("The conversation is being compressed already.")
        async with compressor.busy:
            await self._announce_compaction(run, manual=True, focus=focus)
            if level == "micro":
                return compressor.mask_old_results(run, marks, recent=min(marks.recent, used / 8))
            if level == "full" and breaker_is_open(run.history, settings):
                run.context.emit(BreakerClosed())
            return await compressor.summarise_now(run, marks, level, focus)

    async def _announce_compaction(self, run: Run, manual: bool = False, focus: str = "") -> None:
        for other in self._runner.features:
            await other.before_compaction(run, manual, focus)

    def _conversation(self, history: History) -> _Conversation:
        if history not in self._conversations:
            self._conversations[history] = _Conversation(
                Compressor(lambda agent: [other.carry(agent) for other in self._runner.features])
            )
        return self._conversations[history]


def _calls(history: History) -> set[int]:
    return {hash((call.name, call.arguments)) for message in history.messages for call in message.tool_calls}


def _check_progress(run: Run, state: _Conversation, made: set[int], marks: Thresholds) -> None:
    state.stalls = state.stalls + 1 if made and made <= state.calls else 0
    state.calls |= made
    if state.stalls >= run.context.config.settings.context.stalls:
        raise Stop(
            Message(
                "The context was compressed {times} in a row, and the model only read the same things again: "
                "what it wants does not fit a window of {tokens}. Split the task, or use a larger model.",
                times=Message.plural("{n} time", "{n} times", state.stalls),
                tokens=tokens(marks.window),
            )
        )


def _check_for_loss(run: Run, state: _Conversation) -> None:
    """Warn if the server's count stops growing, as when Ollama silently cuts a long history."""
    history, now = run.history, run.history.count
    earlier, state.counted = state.counted, (now, history.epoch) if now and now.reported else None
    if state.warned_of_loss or not (now and state.counted and earlier and earlier[1] == history.epoch):
        return
    added = history.messages[earlier[0].messages : now.messages]
    # Servers count images and past thinking in their own ways, or not at all.
    grown = sum(estimate_message(replace(message, reasoning="", images=())) for message in added)
    if grown > 500 and now.tokens - earlier[0].tokens < grown // 5 and now.tokens < history.sizes.total() * 0.8:
        state.warned_of_loss = True
        text = tr(
            "The server seems to drop history silently: it counted {tokens} tokens of about {tokens2}. "
            "Raise its window (for Ollama, OLLAMA_CONTEXT_LENGTH), or set context_window to the real one, "
            "so that Jace compresses in time.",
            tokens=tokens(now.tokens),
            tokens2=tokens(history.sizes.total()),
        )
        window = max(now.tokens, earlier[0].tokens)
        # A known window outranks this sign: some servers leave what they have cached out of their count.
        if not run.spec.model.endpoint.context_window and window >= 2 * prompt_size(history):
            run.spec.model.learn_window(window)
            text += tr(" Until then, Jace takes it to be {tokens} tokens.", tokens=tokens(window))
        run.context.emit(Notice(level="warning", text=text))
