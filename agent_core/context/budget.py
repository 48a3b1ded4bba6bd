"""The marks on a window at which Jace warns, compresses and stops."""

from dataclasses import dataclass
from typing import Self

from jace.agent_core.settings.core_tables import Context


@dataclass(frozen=True)
class Marks:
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
