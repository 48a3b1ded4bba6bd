"""How much of the window a conversation fills, and the counts at which Jace warns, compresses and stops."""

from dataclasses import dataclass
from typing import Self

from jace.agent_core.context.history import History
from jace.agent_core.events import ContextMeasured
from jace.agent_core.llm.endpoint import Endpoint
from jace.agent_core.llm.tokens import estimate_message
from jace.agent_core.settings.core_tables import Context


@dataclass(frozen=True)
class Thresholds:
    window: int
    limit: int
    """The effective window."""
    warn_at: int
    compact_at: int
    stop_at: int
    recent: int
    summary: int
    instructions: int

    @classmethod
    def of(cls, window: int, settings: Context, max_output: int | None = None) -> Self:
        scale = min(1.0, window / settings.large_window)
        limit = window - min(settings.output_reserve, max_output or window, window // 8)
        stop_at = max(limit - round(settings.stop_margin * scale), limit // 2)
        compact_at = min(max(limit - round(settings.compact_margin * scale), limit // 4), stop_at)
        return cls(
            window=window,
            limit=limit,
            warn_at=max(compact_at - round(settings.warning_margin * scale), compact_at // 2),
            compact_at=compact_at,
            stop_at=stop_at,
            recent=min(settings.keep_recent, compact_at // 6),
            summary=min(settings.summary_tokens, window // 14),
            instructions=int(window * settings.instruction_share),
        )


CATEGORIES = ("system", "injected", "tools", "user", "assistant", "results")
# No tokenizer is further from the estimate than this. A lower count is of a history that the server cut short.
_LOWEST, _HIGHEST = 0.5, 3.0


@dataclass(frozen=True)
class Size:
    used: int
    scale: float
    """Real tokens for each estimated one."""
    reported: bool


def size(history: History) -> Size:
    """The server's count for the last request, plus a corrected estimate of what came since."""
    total, count = history.sizes.total(), history.count
    if count is None:
        return Size(total, 1.0, reported=False)
    since = sum(map(estimate_message, history.messages[count.messages :]))
    scale = count.tokens / max(1, total - since)
    if scale < _LOWEST and count.tokens < _LOWEST * (total - since - _reasoning(history)):
        return Size(total, 1.0, reported=False)
    scale = min(max(scale, _LOWEST), _HIGHEST)
    return Size(count.tokens + round(since * max(scale, 1.0)), scale, count.reported)


def prompt_size(history: History) -> int:
    """The system prompt and the tools, which no compression makes smaller."""
    return round((history.sizes["system"] + history.sizes["tools"]) * size(history).scale)


def _reasoning(history: History) -> int:
    """The tokens of past reasoning. Most providers are not sent it, so their counts leave it out."""
    return sum(len(message.reasoning) for message in history.messages) // 2


def marks_for(endpoint: Endpoint | None, settings: Context) -> Thresholds | None:
    if endpoint is None or not endpoint.context_window:
        return None
    return Thresholds.of(endpoint.context_window, settings, endpoint.output_cap or endpoint.max_output)


def measure(history: History, endpoint: Endpoint | None, settings: Context) -> ContextMeasured:
    now, marks = size(history), marks_for(endpoint, settings)
    parts = {name: history.sizes[name] * now.used // max(1, history.sizes.total()) for name in CATEGORIES}
    parts[max(parts, key=parts.__getitem__)] += now.used - sum(parts.values())
    return ContextMeasured(
        used=now.used,
        estimated=not now.reported,
        parts=parts,
        window=marks.window if marks else None,
        limit=marks.limit if marks else None,
        warn_at=marks.warn_at if marks else None,
        compact_at=marks.compact_at if marks else None,
        stop_at=marks.stop_at if marks else None,
    )
