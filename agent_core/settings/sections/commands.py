"""Commands that the model runs."""

from pydantic import Field

from jace.agent_core.settings.sections.base import Section


class Commands(Section):
    """Commands that the model runs."""

    timeout: float = Field(default=120, gt=0, description="Seconds after which a command becomes a background job.")
    max_timeout: float = Field(
        default=1800, gt=0, description="The most seconds that the model may ask to wait for a command or a job."
    )
    log_bytes: int = Field(default=50_000_000, ge=0, description="The most of one command's output kept on disk.")
    pass_env: tuple[str, ...] = Field(
        default=(),
        description="Variables that commands get even though they hold a key or stand in a .env file.",
        examples=[["DATABASE_URL"]],
    )
    sandbox: bool = Field(
        default=False, description="Confine commands to writing in the project, with no network (Linux, bubblewrap)."
    )
