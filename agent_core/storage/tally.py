"""Adds up what a turn did and spent, over all its agents."""

from jace.agent_core.events import AssistantMessage, Event, Spent, Status, Summary
from jace.agent_core.events.board import AgentStarted
from jace.agent_core.events.checks import ChecksReported
from jace.agent_core.events.ledger import add_costs
from jace.agent_core.events.messages import Usage
from jace.agent_core.text.language import Message, local


class Tally:
    def __init__(self, started: float = 0.0) -> None:
        self.started = self.latest = started
        self.steps = 0
        self.tool_calls = 0
        self.sub_agents = 0
        self.usage = Usage()
        self.cost: dict[str, float] | None = None
        self.unpriced: set[str] = set()
        """Models that were used and have no price."""
        self.checks = ChecksReported(rows=())
        self._translated = ("", "")
        """The last reply that Jace wrote itself, with its translation."""

    def apply(self, event: Event) -> None:
        self.latest = event.time
        if isinstance(event, AssistantMessage) and not event.composed:
            self.steps += 1
            self.tool_calls += len(event.reply.tool_calls)
        elif isinstance(event, AssistantMessage) and event.local_text:
            self._translated = (event.reply.text, event.local_text)
        elif isinstance(event, AgentStarted):
            self.sub_agents += event.role == "sub-agent"
        elif isinstance(event, ChecksReported):
            self.checks = event
        elif isinstance(event, Spent):
            self.usage += event.usage
            if event.cost is None:
                self.unpriced.add(event.model)
            else:
                self.cost = add_costs(self.cost or {}, event.cost)

    def summary(self, status: Status, session_id: str, answer: str = "", reason: str | Message = "") -> Summary:
        english, translated = self._translated
        return Summary(
            status=status,
            answer=answer,
            local_answer=answer.replace(english, translated) if english and english in answer else "",
            reason=local(reason),
            english_reason=str(reason) if Message.of(reason).translation else "",
            session_id=session_id,
            steps=self.steps,
            tool_calls=self.tool_calls,
            sub_agents=self.sub_agents,
            usage=self.usage,
            cost=self.cost and dict(self.cost),
            unpriced=tuple(sorted(self.unpriced)),
            seconds=round(self.latest - self.started, 3),
            checks=self.checks.results,
            checked=self.checks.line,
            english_checked=self.checks.english_line,
            verdict=self.checks.verdict,
        )
