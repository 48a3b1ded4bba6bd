"""What the judge of a goal decides."""

from typing import Literal

from jace.agent_core.events import Event

Verdict = Literal["complete", "continue", "blocked"]


class GoalJudged(Event, frozen=True, kw_only=True):
    goal: str
    verdict: Verdict
    reason: str = ""
