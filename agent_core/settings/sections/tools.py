"""Limits of the built-in tools."""

from pydantic import Field

from jace.agent_core.settings.sections.base import Section


class Tools(Section):
    """The built-in tools."""

    parallel_reads: int = Field(default=4, ge=1, description="Read-only calls that run at once.")
    read_timeout: float = Field(default=60, gt=0, description="Seconds for one batch of read-only calls.")
    read_characters: int = Field(default=30_000, ge=500, description="The most that one read_file call returns.")
    command_timeout: float = Field(default=120, gt=0, description="Seconds that a command may run.")
