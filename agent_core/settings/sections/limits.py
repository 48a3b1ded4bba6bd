"""When a turn is stopped."""

from pydantic import Field

from jace.agent_core.settings.sections.base import Section


class Limits(Section):
    """Budgets and guards for one turn, and the spending cap."""

    max_steps: int | None = Field(default=None, gt=0, description="Requests to the model.", examples=[100])
    headless_max_steps: int = Field(
        default=200, gt=0, description="The same for `jace -p`, where max_steps is not set."
    )
    max_tokens: int | None = Field(default=None, gt=0, description="Input plus output tokens.", examples=[2_000_000])
    max_cost: float | None = Field(
        default=None,
        gt=0,
        description="What one run of Jace may spend over all its turns before it asks, in the model's currency.",
        examples=[5.0],
    )
    repeats: int = Field(
        default=3, ge=2, description="The same call with the same result this often warns, then stops."
    )
    malformed: int = Field(default=3, ge=1, description="Replies in a row with nothing but malformed calls.")
    continuations: int = Field(
        default=2, ge=0, description="How often a reply cut off at the output limit is continued."
    )
