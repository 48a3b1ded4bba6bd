"""Makes one conversation fit by the cheapest level that frees enough: the cut, the summary and the handover."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from jace.agent_core.context.history import History, Record, from_jace
from jace.agent_core.context.retelling import retold
from jace.agent_core.context.size import Thresholds, marks_for, prompt_size, size
from jace.agent_core.engine.forks import fork
from jace.agent_core.engine.run import Run, Stop
from jace.agent_core.errors import JaceError
from jace.agent_core.events import Notice
from jace.agent_core.events.context import Compacted, Compacting, Level, SummaryWritten
from jace.agent_core.events.messages import Message, Request
from jace.agent_core.features.compression import masking
from jace.agent_core.features.compression.masking import left_after
from jace.agent_core.llm.tokens import estimate, estimate_message, estimate_request, shorten
from jace.agent_core.settings.core_tables import Context
from jace.agent_core.text import language, tokens
from jace.agent_core.text.language import tr

_PROMPT = Path(__file__).with_name("summary.md")
_ROLE = "You summarise a conversation between a user and a coding agent. You were that agent."
_ENOUGH = 0.5
"""The share of the room from prompt to trigger that a compression must free, since each one loses the cache."""
_OPENING = (
    "The earlier conversation was compressed, and this stands for it. Do not redo finished work. "
    'The recall tool searches all of it ({"query":"words"}) and rereads any part ({"id":N}).'
)
_FRAME = 10
"""The tokens that the wrapper of one carried message takes."""


def breaker_is_open(history: History, settings: Context) -> bool:
    return history.record.failures >= settings.failures


class Summaries:
    """Writes summaries of one conversation. A finished one is an event, so it outlives the process."""

    def __init__(self) -> None:
        self.writing: asyncio.Task[None] | None = None
        self.problem = ""
        """Why the last summary failed."""
        self._last = (time.monotonic(), 0)
        """When the last one was begun, and after how many messages of the user."""

    def allowed(self, run: Run) -> bool:
        settings = run.context.config.settings.context
        return settings.summaries and not breaker_is_open(run.history, settings)

    def is_due(self, run: Run) -> bool:
        """Whether the optional timer or turn count calls for a summary."""
        settings, (then, turns) = run.context.config.settings.context, self._last
        return bool(
            (settings.summary_minutes and time.monotonic() - then >= settings.summary_minutes * 60)
            or (settings.summary_turns and len(run.history.record.instructions) - turns >= settings.summary_turns)
        )

    @property
    def under_way(self) -> bool:
        return self.writing is not None and not self.writing.done()

    def begin(self, run: Run, cut: int, marks: Thresholds, focus: str = "") -> "asyncio.Task[None]":
        """Start a summary of the first `cut` messages. The user is told of a failure."""
        history, model, emit = run.history, run.spec.model.for_role("summariser"), run.context.emit
        settings, until = run.context.config.settings.context, history.messages[cut].seq
        instruction = _PROMPT.read_text(encoding="utf-8").format(words=marks.summary * 6 // 10)
        instruction += f"\nThe user wants it to dwell on: {focus}" if focus else ""
        limit = (marks_for(model.endpoint, settings) or marks).limit
        prefix = _prefix(history, cut, int(limit / size(history).scale) - estimate(instruction))

        async def write() -> None:
            try:
                text = await fork(prefix, instruction, "summary", model, emit)
            except JaceError as error:
                self.problem = error.local
                text = tr("A summary of the conversation failed. {error}", error=error)
                if history.record.failures == settings.failures:
                    text += tr(
                        " That is {failures} in a row, so the breaker is open: old exchanges now go without a summary "
                        "(recall still finds them). /compress full closes it.",
                        failures=settings.failures,
                    )
                emit(Notice(level="warning", text=text))
            else:
                emit(SummaryWritten(text=shorten(text, marks.summary), until=until))

        self.cancel()
        self._last = (time.monotonic(), len(history.record.instructions))
        self.writing = asyncio.create_task(write())
        return self.writing

    def cancel(self) -> None:
        if self.writing:
            self.writing.cancel()


def _prefix(history: History, cut: int, room: int) -> Request:
    """The prefix of a summary request: the conversation's own, which is cached, or plain text if that is too long."""
    prefix = replace(history.request(), messages=tuple(history.messages[:cut]))
    if estimate_request(prefix) <= room:
        return prefix
    told = Message(role="user", text=retold(prefix.messages, room * 3 // 4))
    return Request(system=_ROLE, tools=(), messages=(told,))


class Compressor:
    def __init__(self, carried: Callable[[str], list[str]]) -> None:
        self.summaries = Summaries()
        self.busy = asyncio.Lock()
        self._carried = carried
        self._warned = False

    async def fit(self, run: Run, marks: Thresholds) -> bool:
        """Make the next request fit, or raise `Stop`. Returns whether it compressed."""
        used = size(run.history).used
        if used < marks.compact_at:
            self._look_ahead(run, marks, used)
            return False
        if savings := self._sufficient_mask(run, marks):
            run.context.emit(masking.mask_event(run.history, savings, "micro"))
            return True
        if not (self.summaries.allowed(run) and await self._summarise(run, marks)):
            self.mask_old_results(run, marks)
        if size(run.history).used > min(marks.compact_at, (_goal(run, marks) + marks.compact_at) // 2):
            self.drop(run, marks)
        self.clip(run, marks)
        return True

    def mask_old_results(self, run: Run, marks: Thresholds, recent: float | None = None) -> bool:
        savings = masking.mask_old(run.history.messages[: _cut(run, marks, recent)], run.history.record.pinned)
        if savings.replacements:
            run.context.emit(masking.mask_event(run.history, savings, "micro"))
        return bool(savings.replacements)

    async def summarise_now(self, run: Run, marks: Thresholds, level: Level, focus: str) -> bool:
        """Summarise as the user asked, even with the breaker open. Returns False when a summary would free nothing."""
        record = run.history.record
        if level == "summary" and not focus:
            await self._wait_for_ahead(run)
            if self._compact(run, marks, level):
                return True
        if not (cut := _cut(run, marks, min(marks.recent, _conversation(run) / 4))):
            return False
        older = record.ready
        await _wait(run, self.summaries.begin(run, cut, marks, focus))
        if record.ready is older:
            raise JaceError("Nothing was compressed. {problem}", problem=self.summaries.problem)
        return self._compact(run, marks, level)

    def drop(self, run: Run, marks: Thresholds, goal: int | None = None) -> None:
        """Drop whole old exchanges, as few as will do, with no model call. The last summary stays."""
        history, goal = run.history, goal or _goal(run, marks)
        recent = max(0, goal - masking.left_after(history, _conversation(run)))
        event = None
        while cut := cut_for(history.messages, recent):
            event = compaction_event(history, cut, "reactive", history.record.summary, marks, self._notes(run))
            if event.after <= goal or not recent:
                break
            recent = max(0, min(recent - (event.after - goal), recent * 3 // 4))
        if event and event.after < event.before:
            self.summaries.cancel()
            run.context.emit(event)

    def clip(self, run: Run, marks: Thresholds) -> None:
        """Cut messages short, as a last resort when the rest is too large. Results are cut before the user's words."""
        history = run.history
        for roles in (("tool", "assistant"), ("tool", "assistant", "user")):
            if (now := size(history)).used <= marks.stop_at:
                return
            excess = history.sizes.total() - int((marks.warn_at + marks.compact_at) / 2 / max(now.scale, 1.0))
            savings = masking.clip_largest([each for each in history.messages if each.role in roles], excess)
            if savings.replacements:
                run.context.emit(masking.mask_event(history, savings, "clipped"))
        if (used := size(history).used) > marks.stop_at:
            raise Stop(
                language.Message(
                    "Even compressed, the request needs {tokens} tokens, and the model's window is {tokens2}. Use "
                    "a larger model, or correct context_window if it is set wrong.",
                    tokens=tokens(used),
                    tokens2=tokens(marks.window),
                )
            )

    def _look_ahead(self, run: Run, marks: Thresholds, used: int) -> None:
        near = used >= marks.warn_at
        if near and not self._warned:
            text = tr(
                "The context is filling up: {tokens} in use. Compression starts at {tokens2}.",
                tokens=tokens(used),
                tokens2=tokens(marks.compact_at),
            )
            run.context.emit(Notice(level="warning", text=text))
        # In a small window the mark is passed every few steps, so the warning is given once in a run.
        self._warned = near or (self._warned and run.steps > 0)
        summaries = self.summaries
        if summaries.under_way or not (summaries.allowed(run) and run.context.config.settings.context.summary_ahead):
            return
        # A summary that masking will make needless would be money wasted.
        needed = near and not run.history.record.ready and not self._mask_will_do(run, marks)
        if (needed or summaries.is_due(run)) and (cut := _cut(run, marks, 0)):
            summaries.begin(run, cut, marks)

    def _mask_will_do(self, run: Run, marks: Thresholds) -> bool:
        savings = masking.mask_old(run.history.messages, run.history.record.pinned)
        return masking.left_after(run.history, savings.tokens) + marks.recent <= _goal(run, marks)

    def _sufficient_mask(self, run: Run, marks: Thresholds) -> masking.Savings | None:
        old = run.history.messages[: _cut(run, marks)]
        for only_images in (True, False):
            savings = masking.mask_old(old, run.history.record.pinned, only_images)
            if savings.replacements and masking.left_after(run.history, savings.tokens) <= _goal(run, marks):
                return savings
        return None

    async def _summarise(self, run: Run, marks: Thresholds) -> bool:
        failures = run.history.record.failures
        await self._wait_for_ahead(run)
        if self._compact(run, marks, "summary"):
            return True
        cut = _cut(run, marks)
        # Where the newest exchange is what overflows, a summary of the little before it buys nothing.
        if run.history.record.failures > failures or _conversation(run, cut) < 2 * marks.summary:
            return False
        await _wait(run, self.summaries.begin(run, cut, marks))
        return self._compact(run, marks, "full")

    async def _wait_for_ahead(self, run: Run) -> None:
        """Wait for the summary under way. A cancel leaves it to finish, since it is paid for."""
        if (writing := self.summaries.writing) and not writing.done():
            await _wait(run, asyncio.wait([writing]))

    def _compact(self, run: Run, marks: Thresholds, level: Level) -> bool:
        """Replace old messages by the summary that is ready, if there is one."""
        history, summary = run.history, run.history.record.ready
        if not (summary and (cut := history.index_of(summary.until))):
            return False
        event = compaction_event(history, cut, level, summary.text, marks, self._notes(run))
        if worthwhile := event.after < event.before:
            run.context.emit(event)
        return worthwhile

    def _notes(self, run: Run) -> list[str]:
        return self._carried(run.history.agent_id)


def marks_of(run: Run) -> Thresholds | None:
    return marks_for(run.spec.model.endpoint, run.context.config.settings.context)


def _cut(run: Run, marks: Thresholds, recent: float | None = None) -> int:
    return cut_for(run.history.messages, (marks.recent if recent is None else recent) / size(run.history).scale)


def _conversation(run: Run, messages: int | None = None) -> int:
    """The estimated tokens of the first so many messages, or of all."""
    return sum(map(estimate_message, run.history.messages[:messages]))


def _goal(run: Run, marks: Thresholds) -> int:
    return round(marks.compact_at - max(0, marks.compact_at - prompt_size(run.history)) * _ENOUGH)


async def _wait(run: Run, summary: Awaitable[object]) -> None:
    run.context.emit(Compacting(active=True))
    try:
        await summary
    finally:
        run.context.emit(Compacting(active=False))


def cut_for(messages: Sequence[Message], recent: float) -> int:
    """Where the newest whole exchanges that fit in `recent` tokens begin. The last one is always among them."""
    cut, kept = 0, 0
    for index in range(len(messages) - 1, 0, -1):
        kept += estimate_message(messages[index])
        if cut and kept > recent:
            break
        if messages[index].role != "tool" and (cut or not messages[index].injected):
            cut = index
    return cut


def handover(record: Record, summary: str, kept: Sequence[Message], marks: Thresholds, carried: Iterable[str]) -> str:
    """The text that replaces the old messages. `marks` is in estimated tokens; features add `carried`."""
    staying = {message.seq for message in kept}
    instructions = {seq: text for seq, text in record.instructions.items() if seq not in staying}
    pinned = {seq: text for seq, text in record.pinned.items() if seq not in staying}
    small = marks.window // 30
    sections = {
        "What the user wrote, word for word": _word_for_word(instructions, marks.instructions),
        "Pinned by the user": "\n\n".join(f'<pinned id="{seq}">\n{text}\n</pinned>' for seq, text in pinned.items()),
        "Summary": summary,
        "Files changed so far": shorten(", ".join(record.changed), small),
        "Last test or command": shorten(record.last_test, small),
    }
    parts = [f"## {title}\n{text}" for title, text in sections.items() if text]
    return from_jace("\n\n".join([_OPENING, *parts, *(shorten(text, marks.window // 8) for text in carried if text)]))


def _word_for_word(instructions: dict[int, str], room: int) -> str:
    """The user's instructions that fit: the first, which is the task, then the newest. Short ones beat long ones."""
    first_then_newest = [*list(instructions)[:1], *reversed(list(instructions)[1:])]
    chosen: dict[int, str] = {}
    for fair_share in (room // 2, room):
        for seq in first_then_newest:
            if seq not in chosen and (cost := estimate(instructions[seq]) + _FRAME) <= min(room, fair_share):
                chosen[seq] = instructions[seq]
                room -= cost
    left = [seq for seq in first_then_newest if seq not in chosen]
    for seq in left[:2]:
        if (share := room // len(left[:2])) > 4 * _FRAME:
            chosen[seq] = shorten(instructions[seq], share - _FRAME, f'\n[… recall {{"id":{seq}}} has it whole]\n')
    lines = [f'<user id="{seq}">\n{chosen[seq]}\n</user>' for seq in sorted(chosen)]
    if missing := sorted(set(instructions) - set(chosen)):
        lines.append(f"{len(missing)} more did not fit. Their ids for recall: {shorten(str(missing), 60)}")
    return "\n".join(lines)


def compaction_event(
    history: History, cut: int, level: Level, summary: str, marks: Thresholds, carried: Iterable[str]
) -> Compacted:
    now, messages = size(history), history.messages
    estimated = replace(marks, instructions=int(marks.instructions / max(now.scale, 1.0)))
    text = handover(history.record, summary, messages[cut:], estimated, carried)
    freed = sum(map(estimate_message, messages[:cut])) - estimate(text)
    return Compacted(
        level=level,
        since=messages[0].seq,
        until=messages[cut].seq,
        summary=summary,
        text=text,
        before=now.used,
        after=left_after(history, freed),
    )
