"""The two things that can be done to a conversation, masking and compacting, each as one logged event."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

from jace.agent_core.context.history import History
from jace.agent_core.context.size import Thresholds, size
from jace.agent_core.events.context import Compacted, Level, Masked
from jace.agent_core.features.compression.handover import handover
from jace.agent_core.features.compression.masking import Savings
from jace.agent_core.llm.tokens import estimate, estimate_message


def left_after(history: History, freed: int) -> int:
    """The tokens in use once `freed` estimated ones have gone."""
    return round((history.sizes.total() - freed) * max(size(history).scale, 1.0))


def masking(history: History, savings: Savings, cause: Literal["micro", "clipped", "dropped"]) -> Masked:
    after = left_after(history, savings.tokens)
    return Masked(cause=cause, replacements=savings.replacements, before=size(history).used, after=after)


def compaction(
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
