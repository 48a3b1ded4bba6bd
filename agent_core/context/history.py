"""One agent's conversation, folded from its events, and what Jace itself keeps of it through every summary."""

import re
from collections import Counter
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from jace.agent_core import events as ev
from jace.agent_core.events.changes import FilesChanged
from jace.agent_core.events.context import (
    BreakerClosed,
    Compacted,
    ForkEnded,
    Masked,
    Pinned,
    Replacement,
    SummaryWritten,
)
from jace.agent_core.events.data import encode
from jace.agent_core.events.messages import Message, Reply, Request
from jace.agent_core.events.talk import ROUTINE
from jace.agent_core.llm.call_arguments import replayable
from jace.agent_core.llm.tokens import estimate, estimate_message
from jace.agent_core.storage.log import SessionLog, not_rewound
from jace.agent_core.storage.recovery import OUTCOME_UNKNOWN
from jace.agent_core.text.regex import regex
from jace.agent_core.workspace.seen import seen_together

_TESTS = regex(r"test|jest|spec\b|\b(?:tox|nox|check|verify|mocha)\b", re.IGNORECASE)
_RESULT_CHARACTERS = 1200


class Record:
    def __init__(self) -> None:
        self.instructions: dict[int, str] = {}
        """By sequence number, what the user wrote."""
        self.summary = ""
        """The newest summary that a model wrote."""
        self.ready: SummaryWritten | None = None
        """A newer summary, which no compaction has used yet."""
        self.failures = 0
        """How many summaries have failed in a row."""
        self.pinned: dict[int, str] = {}
        self.changed: dict[str, None] = {}
        """The changed files, the latest last."""
        self.last_test = ""
        """The last command that looked like a test run or, with none, the last command."""
        self._tested = False

    def apply(self, event: ev.Event) -> None:
        match event:
            case ev.UserMessage():
                self.instructions[event.seq] = event.text
            case _ if type(event) in ROUTINE:
                self.note_work(event)
            case Compacted():
                self.summary, self.ready = event.summary, None
            case SummaryWritten():
                self.ready, self.failures = event, 0
            case ForkEnded(outcome="failed", for_user=False):
                self.failures += 1
            case BreakerClosed():
                self.failures = 0
            case Pinned() if event.text:
                self.pinned[event.item] = event.text
            case Pinned():
                self.pinned.pop(event.item, None)
            case Masked(cause="dropped"):
                self.ready = None
                for replacement in event.replacements:
                    self.instructions.pop(replacement.item, None)
                    self.pinned.pop(replacement.item, None)
            case _:
                self.note_work(event)

    def note_work(self, event: ev.Event) -> None:
        """Record changes and test runs, also those of other agents who work for this one."""
        match event:
            case FilesChanged():
                for file in event.files:
                    self._change(file.path)
            case ev.ToolFinished(status="ok", effect="write") if event.display.path or event.display.files:
                for edited in event.display.files or [event.display]:
                    self._change(edited.path)
            case ev.ToolFinished(status="ok" | "error") if event.display.kind == "command":
                test = _TESTS.search(event.display.subject) is not None
                if test or not self._tested:
                    self._tested = test
                    tail = event.text[-_RESULT_CHARACTERS:]
                    self.last_test = f"$ {event.display.subject[:300]}\n{tail}\n({event.display.in_english().note})"

    def _change(self, path: str) -> None:
        self.changed.pop(path, None)
        self.changed[path] = None


class Count(Struct, frozen=True):
    """The tokens of the prompt and the first `messages` messages."""

    tokens: int
    messages: int
    reported: bool
    """Whether the server counted them. Otherwise a compression scaled them from such a count."""


class History:
    """One agent's conversation. It is always valid for a strict provider: each call has a place for its result."""

    def __init__(self, agent_id: str = ev.MAIN) -> None:
        self.agent_id = agent_id
        self.seen: dict[Path, str] = {}
        """By real path, the digest of each file as the model knows it."""
        self.epoch = 0
        """A counter that goes up whenever messages leave the conversation."""
        self._call_ids: set[str] = set()
        self._reset()

    def _reset(self) -> None:
        self.prompt: ev.PromptSet | None = None
        self.messages: list[Message] = []
        self.sizes: Counter[str] = Counter()
        """Estimated tokens by category."""
        self.count: Count | None = None
        self.record = Record()
        self.reminded: dict[str, str] = {}
        """The newest reminder on each topic, while it is in the conversation."""
        self.last_status: ev.Status = "success"
        self.seen.clear()
        self.epoch += 1
        self._stale = False
        self._awaited: dict[str, int] = {}

    def apply(self, event: ev.Event) -> None:
        if not event.durable or type(event) in (ev.TurnStarted, ev.ToolStarted):
            return
        if event.agent_id != self.agent_id:
            if self.agent_id == ev.MAIN:
                self.record.note_work(event)
            return
        self.record.apply(event)
        match event:
            case ev.ToolFinished() if event.call_id in self._awaited:
                self._add_result(event)
            case ev.AssistantMessage():
                self._add_reply(event.reply, event.seq)
            case ev.Spent(purpose="turn") if not event.usage.estimated:
                self.count = Count(event.usage.input, len(self.messages), reported=True)
            case ev.UserMessage():
                self._add(Message(role="user", text=with_attachments(event), images=event.images, seq=event.seq))
                self._see(event.seen)
            case ev.Reminder():
                self.reminded[event.topic] = event.text
                self._add(Message(role="user", text=from_jace(event.text), injected=True, seq=event.seq))
            case ev.TurnEnded():
                self.last_status = event.summary.status
            case ev.PromptSet():
                self.prompt = event
                self.sizes["system"] = estimate(event.system)
                self.sizes["tools"] = estimate(encode(event.tools).decode()) if event.tools else 0
            case Masked():
                self._mask(event)
            case Compacted():
                self._compact(event)
            case ev.Cleared() | ev.SessionStarted():
                self._reset()
            case ev.Rewound():
                self._stale = True

    def settle(self, log: SessionLog) -> None:
        """Rebuild after a resume or a rewind, without what was taken back, and fetch the large results."""
        if self._stale:
            self._reset()
            for event in not_rewound(log.stored):
                self.apply(event)
        for index, message in enumerate(self.messages):
            if message.blob and not message.text:
                self._put(index, replace(message, text=log.blobs.text(message.blob)))

    def request(self) -> Request:
        prompt = self.prompt or ev.PromptSet(system="", tools=())
        return Request(system=prompt.system, tools=prompt.tools, messages=tuple(self.messages))

    def index_of(self, seq: int) -> int | None:
        """The index of the message with this number, if it begins an exchange."""
        return next((at for at, each in enumerate(self.messages) if each.seq == seq and each.role != "tool"), None)

    def with_new_ids(self, reply: Reply) -> Reply:
        """Give each call an unused id. Some servers number them from zero, and others refuse a repeated id."""
        calls = []
        for call in reply.tool_calls:
            if not call.id or call.id in self._call_ids:
                number = len(self._call_ids)
                while f"call_{number}" in self._call_ids:
                    number += 1
                call = replace(call, id=f"call_{number}")
            self._call_ids.add(call.id)
            calls.append(call)
        return replace(reply, tool_calls=tuple(calls))

    def _add(self, message: Message) -> None:
        self.messages.append(message)
        self.sizes[category(message)] += estimate_message(message)

    def _put(self, index: int, message: Message) -> None:
        self.sizes[category(message)] += estimate_message(message) - estimate_message(self.messages[index])
        self.messages[index] = message

    def _add_reply(self, reply: Reply, seq: int) -> None:
        text = reply.text
        if not (text.strip() or reply.tool_calls):
            if not (reply.reasoning and reply.finish == "length"):
                return
            text = "(cut off while thinking)"
        calls = tuple(replace(call, arguments=replayable(call.arguments)) for call in reply.tool_calls)
        self._add(
            Message(
                role="assistant",
                text=text,
                reasoning=reply.reasoning,
                tool_calls=calls,
                series=reply.series,
                extra=reply.extra,
                seq=seq,
            )
        )
        for call in calls:
            self._call_ids.add(call.id)
            self._awaited[call.id] = len(self.messages)
            self._add(Message(role="tool", call_id=call.id, text=OUTCOME_UNKNOWN))

    def _add_result(self, event: ev.ToolFinished) -> None:
        result = Message(
            role="tool", call_id=event.call_id, text=event.text, blob=event.blob, images=event.images, seq=event.seq
        )
        self._put(self._awaited.pop(event.call_id), result)
        self._see(event.seen)

    def _see(self, digests: dict[str, str]) -> None:
        for path, seen in zip(map(Path, digests), digests.values(), strict=True):
            self.seen[path] = seen_together(self.seen.get(path, ""), seen)

    def _mask(self, event: Masked) -> None:
        replacements = {replacement.item: replacement for replacement in event.replacements}
        for index, message in enumerate(self.messages):
            if replacement := replacements.get(message.seq):
                self._put(index, replaced(message, replacement))
        self.count = Count(event.after, len(self.messages), reported=False)

    def _compact(self, event: Compacted) -> None:
        if (cut := self.index_of(event.until)) is None:
            return  # The log has lost the line. Too long a conversation is compressed again; a wrong cut would stay.
        for message in self.messages[:cut]:
            self.sizes[category(message)] -= estimate_message(message)
        kept, self.messages = self.messages[cut:], []
        self._add(Message(role="user", text=event.text, injected=True, seq=event.seq))
        self.messages += kept
        self._awaited = {call: index - cut + 1 for call, index in self._awaited.items() if index >= cut}
        staying = {message.text for message in kept if message.injected}
        self.reminded = {topic: text for topic, text in self.reminded.items() if from_jace(text) in staying}
        self.epoch += 1
        self.count = Count(event.after, len(self.messages), reported=False)


def category(message: Message) -> str:
    return "injected" if message.injected else "results" if message.role == "tool" else message.role


def replaced(message: Message, replacement: Replacement) -> Message:
    if replacement.text is not None:
        message = replace(message, text=replacement.text, blob="")
    calls = (replace(call, arguments=new) for call, new in zip(message.tool_calls, replacement.arguments, strict=False))
    return replace(message, images=(), reasoning="", tool_calls=tuple(calls) or message.tool_calls)


def from_jace(text: str) -> str:
    return f"<system-reminder>\n{text}\n</system-reminder>"


def with_attachments(event: ev.UserMessage) -> str:
    blocks = [f"<attachment source={item.source!r}>\n{item.text}\n</attachment>" for item in event.attachments]
    return "\n\n".join([event.text, *blocks])
