"""The context budget and compression."""

from pydantic import Field

from jace.agent_core.settings.sections.base import Section


class Context(Section):
    """The context budget and compression. Sizes are in tokens, and shrink with a small window."""

    output_reserve: int = Field(default=8_000, ge=0, description="The most of the window that is kept for the reply.")
    compact_margin: int = Field(default=13_000, ge=0, description="Compression starts this far below the rest.")
    warning_margin: int = Field(default=20_000, ge=0, description="The warning comes this far before compression.")
    stop_margin: int = Field(default=3_000, ge=0, description="No request is sent that comes closer to the limit.")
    large_window: int = Field(
        default=100_000, gt=0, description="From this window on, the margins are whole and tool results larger."
    )
    keep_recent: int = Field(default=20_000, ge=0, description="The newest exchanges, which stay word for word.")
    summary_tokens: int = Field(default=4_000, ge=100, description="The longest summary.")
    instruction_share: float = Field(
        default=0.25, gt=0, le=0.5, description="How much of the window your own messages may fill after a summary."
    )
    summaries: bool = Field(default=True, description="Off, compression never calls the model by itself.")
    summary_ahead: bool = Field(default=True, description="Write the summary in the background, before it is needed.")
    summary_turns: int | None = Field(
        default=None, gt=0, description="Also write one every so many turns.", examples=[10]
    )
    summary_minutes: float | None = Field(
        default=None, gt=0, description="Also write one at the first step after so many minutes.", examples=[30]
    )
    failures: int = Field(default=3, ge=1, description="Failed summaries in a row that open the breaker.")
    stalls: int = Field(default=3, ge=1, description="Compressions in a row with no new work that stop the turn.")
