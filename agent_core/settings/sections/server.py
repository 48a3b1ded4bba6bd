"""The HTTP API and its web page."""

from pydantic import Field

from jace.agent_core.settings.sections.base import Section


class Server(Section):
    """`jace serve`. It listens on 127.0.0.1 only."""

    port: int = Field(default=8080, ge=0, le=65535, description="0 takes any free port.")
    api_key: str = Field(
        default="", repr=False, description="The bearer key, also JACE_SERVER_KEY. Default: a new one at each start."
    )
    allowed_hosts: tuple[str, ...] = Field(
        default=(), description="Host names to accept beside loopback's, for a tunnel or a proxy of your own."
    )
    body_bytes: int = Field(default=1_048_576, gt=0, description="The largest request body.")
    open_threads: int = Field(default=100, gt=0, description="Threads open at once. Idle ones make room.")
    idle_seconds: float = Field(default=600, gt=0, description="How long an unused thread keeps its session open.")
    ping_seconds: float = Field(default=15, gt=0, description="Silence after which a stream gets a comment line.")
