"""One agent's conversation, folded from its events. The same fold serves a running session and a resumed one."""

from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from jace.agent_core import events as ev
from jace.agent_core.call_arguments import replayable
from jace.agent_core.messages import Message, Reply, Request
from jace.agent_core.session.log import SessionLog
from jace.agent_core.session.recovery import OUTCOME_UNKNOWN
from jace.agent_core.session.rewinds import standing


class History:
    """Valid for a strict provider at every moment: a call enters together with a place for its result."""

    def __init__(self, agent_id: str = ev.MAIN) -> None:
        self.agent_id = agent_id
        self.prompt: ev.PromptSet | None = None
        self.messages: list[Message] = []
        self.seen: dict[Path, str] = {}
        """By real path, the digest of each file as the model knows it."""
        self.reminded: dict[str, str] = {}
        """The newest reminder on each topic."""
        self.last_status: ev.Status = "success"
        self.reported: tuple[int, int] | None = None
        """The input tokens that the server counted for the last request, and how many messages that held."""
        self._stale = False
        self._call_ids: set[str] = set()
        self._awaited: dict[str, int] = {}

    def apply(self, event: ev.Event) -> None:
        if not event.durable or event.agent_id != self.agent_id:
            return
        match event:
            case ev.PromptSet():
                self.prompt = event
            case ev.UserMessage():
                self.messages.append(
                    Message(role="user", text=_with_attachments(event), images=event.images, seq=event.seq)
                )
            case ev.Reminder():
                self.reminded[event.topic] = event.text
                text = f"<system-reminder>\n{event.text}\n</system-reminder>"
                self.messages.append(Message(role="user", text=text, injected=True, seq=event.seq))
            case ev.AssistantMessage():
                self._add_reply(event.reply, event.seq)
            case ev.ToolFinished() if event.call_id in self._awaited:
                self.messages[self._awaited.pop(event.call_id)] = Message(
                    role="tool",
                    call_id=event.call_id,
                    text=event.text,
                    blob=event.blob,
                    images=event.images,
                    seq=event.seq,
                )
                self.seen.update((Path(path), digest) for path, digest in event.seen.items())
            case ev.Spent() if event.purpose == "turn" and not event.usage.estimated:
                self.reported = (event.usage.input, len(self.messages))
            case ev.TurnEnded():
                self.last_status = event.summary.status
            case ev.Cleared() | ev.SessionStarted():
                self._reset()
            case ev.Rewound():
                self._stale = True

    def settle(self, log: SessionLog) -> None:
        """Call after a resume or a rewind: it folds again without what was taken back, and fetches large results."""
        if self._stale:
            self._reset()
            for event in standing(lambda: log.since(0)):
                self.apply(event)
        self._fill(log.blobs.text)

    def _reset(self) -> None:
        self.prompt, self.reported, self.last_status, self._stale = None, None, "success", False
        for state in (self.messages, self.seen, self.reminded, self._awaited):
            state.clear()

    def _fill(self, read_blob: Callable[[str], str]) -> None:
        for index, message in enumerate(self.messages):
            if message.blob and not message.text:
                self.messages[index] = replace(message, text=read_blob(message.blob))

    def request(self) -> Request:
        prompt = self.prompt or ev.PromptSet(system="", tools=())
        return Request(system=prompt.system, tools=prompt.tools, messages=tuple(self.messages))

    def with_new_ids(self, reply: Reply) -> Reply:
        """Some servers number calls from zero in every reply, and others refuse an id that they have seen."""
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

    def _add_reply(self, reply: Reply, seq: int) -> None:
        text = reply.text
        if not (text.strip() or reply.tool_calls):
            if not (reply.reasoning and reply.finish == "length"):
                return
            text = "(cut off while thinking)"
        calls = tuple(replace(call, arguments=replayable(call.arguments)) for call in reply.tool_calls)
        self.messages.append(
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
            self.messages.append(Message(role="tool", call_id=call.id, text=OUTCOME_UNKNOWN, seq=seq))


def _with_attachments(event: ev.UserMessage) -> str:
    blocks = [f"<attachment source={item.source!r}>\n{item.text}\n</attachment>" for item in event.attachments]
    return "\n\n".join([event.text, *blocks])
