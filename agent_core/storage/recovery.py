"""Works out how to close a turn that a crash left open. Nothing is run again."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from jace.agent_core import events as ev
from jace.agent_core.events.display import Display
from jace.agent_core.events.messages import Reply
from jace.agent_core.events.questions import Answer
from jace.agent_core.storage.tally import Tally
from jace.agent_core.text.language import Message, marked

OUTCOME_UNKNOWN = marked(
    "Interrupted: Jace stopped before this call's result was recorded, so its outcome is unknown. "
    "Check its effects before you run it again."
)


class Streamed:
    """The part of a reply that has arrived."""

    def __init__(self) -> None:
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._thinking: tuple[float, float] | None = None

    def apply(self, event: ev.Event) -> None:
        if isinstance(event, ev.TextDelta):
            self._text.append(event.text)
        elif isinstance(event, ev.ReasoningDelta):
            self._reasoning.append(event.text)
            self._thinking = (self._thinking[0] if self._thinking else event.time, event.time)
        elif isinstance(event, ev.Retrying | ev.DeltasWithdrawn | ev.AssistantMessage):
            self._text, self._reasoning, self._thinking = [], [], None

    def message(self, reply: Reply) -> ev.AssistantMessage:
        start, end = self._thinking or (0.0, 0.0)
        return ev.AssistantMessage(reply=reply, thinking_seconds=round(end - start, 3))

    def interrupted(self) -> ev.AssistantMessage | None:
        if not (self._text or self._reasoning):
            return None
        return self.message(Reply(text="".join(self._text), reasoning="".join(self._reasoning), finish="interrupted"))


class Recovery:
    """Reads a stored session's events, and makes those that a crash left missing at its end."""

    def __init__(self) -> None:
        self._tally: Tally | None = None
        self._streams: dict[str, Streamed] = defaultdict(Streamed)
        self._calls: dict[tuple[str, str], ev.ToolFinished] = {}
        self._questions: dict[str, str] = {}

    def apply(self, event: ev.Event) -> None:
        if self._tally:
            self._tally.apply(event)
        if not event.durable or event.agent_id in self._streams:
            self._streams[event.agent_id].apply(event)
        match event:
            case ev.TurnStarted():
                self._tally = Tally(event.time)
            case ev.TurnEnded():
                self._tally = None
                self._calls.clear()
            case ev.AssistantMessage():
                for call in event.reply.tool_calls:
                    self._calls[event.agent_id, call.id] = _interrupted(event.agent_id, call.id, call.name)
            case ev.ToolStarted() if result := self._calls.get((event.agent_id, event.call_id)):
                self._calls[event.agent_id, event.call_id] = replace(result, effect=event.effect, display=event.display)
            case ev.ToolFinished():
                self._calls.pop((event.agent_id, event.call_id), None)
            case ev.QuestionAsked():
                self._questions[event.id] = event.agent_id
            case ev.QuestionAnswered():
                self._questions.pop(event.id, None)

    def missing(self, session_id: str) -> Iterator[ev.Event]:
        for question_id, agent_id in self._questions.items():
            yield ev.QuestionAnswered(agent_id=agent_id, id=question_id, answer=Answer(choice="no", by="nobody"))
        yield from self._calls.values()
        for agent_id, streamed in self._streams.items():
            if message := streamed.interrupted():
                yield replace(message, agent_id=agent_id)
        if self._tally:
            reason = Message("Jace was stopped in the middle of this turn. Nothing was run again.")
            yield ev.TurnEnded(summary=self._tally.summary("failed", session_id, reason=reason))


def _interrupted(agent_id: str, call_id: str, tool: str) -> ev.ToolFinished:
    return ev.ToolFinished(
        agent_id=agent_id,
        call_id=call_id,
        tool=tool,
        effect="read",
        status="interrupted",
        text=OUTCOME_UNKNOWN,
        local_text=Message(OUTCOME_UNKNOWN).translation,
        display=Display(verb=tool),
    )
