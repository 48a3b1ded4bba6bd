"""Platforms, the models on them, and how requests are made."""

from pydantic import Field

from jace.agent_core.settings.sections.base import Section


class Platform(Section):
    """A place that serves models."""

    series: str = Field(default="", description="Which provider's dialect it speaks. Default: the table's own name.")
    base_url: str = Field(default="", description="Default: the series' own address.")
    api_key: str = Field(default="", repr=False, description="Default: the series' variable, such as GLM_API_KEY.")


class Model(Section):
    """A model on a platform, under a name of your choice."""

    platform: str = Field(description="A table under [platforms], or a series.")
    id: str = Field(default="", description="What the platform calls it. Default: the table's own name.")
    context_window: int | None = Field(default=None, gt=0, description="In tokens.")


class Requests(Section):
    """Requests to the model."""

    stream: bool = Field(default=True, description="Turn off for a server that cannot stream.")
    connect_timeout: float = Field(default=10, gt=0, description="Seconds to reach the server.")
    chunk_timeout: float = Field(default=300, gt=0, description="Seconds of silence before a request is given up.")
    retries: int = Field(default=5, ge=0, description="Further tries after throttling, a 5xx or a broken stream.")
    backoff: float = Field(default=1, ge=0, description="Seconds before the first retry; it doubles each time.")
