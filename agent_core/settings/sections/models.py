"""Platforms, the models on them, and how requests are made."""

from typing import Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator
from pydantic_core import PydanticKnownError

from jace.agent_core.settings.sections.base import Section

Effort = Literal["auto", "off", "low", "medium", "high", "max"]
WireName = Literal["chat", "responses", "messages"]
Wire = Literal["auto", WireName]


class Platform(Section):
    """A place that serves models."""

    series: str = Field(default="", description="Which provider's dialect it speaks. Default: the table's own name.")
    base_url: str = Field(default="", description="Default: the series' own address.")
    api_key: str = Field(
        default="", repr=False, description="Default, on the provider's own hosts: its variable, such as GLM_API_KEY."
    )
    wire: Wire = Field(default="auto", description="Chat Completions, OpenAI's Responses or Anthropic's Messages API.")


class Model(Section):
    """A model on a platform, under a name of your choice."""

    id: str = Field(default="", description="What the platform calls it. Default: the table's own name.")
    platform: str = Field(
        default="",
        validate_default=True,
        description="A table under [platforms], or a series. Without one, this adjusts the model of the same name.",
    )
    context_window: int | None = Field(default=None, gt=0, description="In tokens.")
    max_output: int | None = Field(default=None, gt=0, description="Tokens in one reply. Default: the server's choice.")
    vision: bool | None = Field(default=None, description="Whether it accepts images.")
    tools: bool | None = Field(default=None, description="Turn off to chat with a model that cannot call tools.")
    thinking: Effort = Field(default="auto", description="Its own effort, in place of the top-level one.")
    wire: Wire = Field(default="auto", description="In place of its platform's.")
    fallbacks: tuple[str, ...] = Field(default=(), description="Models to use, in order, while it is failing.")
    input_price: float | None = Field(default=None, ge=0, description="For a million input tokens.")
    output_price: float | None = Field(default=None, ge=0, description="For a million output tokens.")
    cached_price: float | None = Field(default=None, ge=0, description="For cache reads. Default: input_price.")
    cache_write_price: float | None = Field(default=None, ge=0, description="For cache writes. Default: input_price.")
    currency: str = Field(default="USD", min_length=1, description="Of those prices.")
    extra_body: dict[str, Any] = Field(default_factory=dict, description="Fields to add to every request.")

    @field_validator("platform")
    @classmethod
    def _id_needs_platform(cls, platform: str, info: ValidationInfo) -> str:
        if info.data.get("id") and not platform:
            raise PydanticKnownError("missing")
        return platform

    @model_validator(mode="after")
    def _whole_price(self) -> Self:
        needed = (self.input_price, self.output_price)
        if None in needed and any(each is not None for each in (*needed, self.cached_price, self.cache_write_price)):
            raise ValueError("a price needs both input_price and output_price")
        return self


class Roles(Section):
    """Models for single jobs, named as `model` is. Default: the main model."""

    planner: str = Field(default="", description="Writes plans.")
    reviewer: str = Field(default="", description="Reviews a team's work.")
    summariser: str = Field(default="", description="Writes the summaries that compress a conversation.")
    judge: str = Field(default="", description="Decides whether a goal is met.")


class Requests(Section):
    """Requests to the model."""

    stream: bool = Field(default=True, description="Turn off for a server that cannot stream.")
    connect_timeout: float = Field(default=10, gt=0, description="Seconds to reach the server.")
    chunk_timeout: float = Field(default=300, gt=0, description="Seconds of silence before a request is given up.")
    retries: int = Field(default=5, ge=0, description="Further tries after throttling, a 5xx or a broken stream.")
    backoff: float = Field(default=1, ge=0, description="Seconds before the first retry; it doubles each time.")
    max_wait: float = Field(
        default=120, ge=0, description="The longest wait for a retry, in seconds. A longer Retry-After ends the turn."
    )
    failover_retries: int = Field(default=1, ge=0, description="Further tries before a fallback takes over.")
    failover_seconds: float = Field(default=300, ge=0, description="How long until a failed model is tried again.")
    window_timeout: float = Field(default=3, gt=0, description="Seconds for a server to tell a model's window.")
