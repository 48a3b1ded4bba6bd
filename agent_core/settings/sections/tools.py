"""Limits of the built-in tools."""

from pydantic import Field

from jace.agent_core.settings.sections.base import Section


class Tools(Section):
    """The built-in tools."""

    parallel_reads: int = Field(default=4, ge=1, description="Read-only calls that run at once.")
    read_timeout: float = Field(default=60, gt=0, description="Seconds for one batch of read-only calls.")
    read_characters: int = Field(default=30_000, ge=500, description="The most that one read_file call returns.")
    command_timeout: float = Field(default=120, gt=0, description="Seconds that a command may run.")
    write_bytes: int = Field(default=5_000_000, ge=1, description="The most that one write_file call takes.")
    edit_bytes: int = Field(default=20_000_000, ge=1, description="The largest file that edit_file changes.")
    list_entries: int = Field(default=300, ge=1, description="The most names that list_dir and glob_files return.")
    search_results: int = Field(default=100, ge=1, description="Matches that grep_code returns unless asked for more.")
    ripgrep: bool = Field(default=True, description="Search with ripgrep where it is installed. Off, Python does it.")
    output_characters: int = Field(
        default=30_000, ge=500, description="The most that the model gets of a command's output or of a search."
    )
    log_bytes: int = Field(default=50_000_000, ge=0, description="The most of one command's output kept on disk.")
    pass_env: tuple[str, ...] = Field(
        default=(),
        description="Variables that commands get even though they hold one of Jace's keys.",
        examples=[["OPENAI_API_KEY"]],
    )
