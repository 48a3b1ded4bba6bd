"""Where state is kept, and the debug log."""

from typing import Literal

from pydantic import Field

from jace.agent_core.settings.sections.base import Section


class Folders(Section):
    """Where state is kept. A relative path starts at JACE_HOME."""

    sessions: str = Field(default="sessions", description="Session logs.")
    logs: str = Field(default="logs", description="The debug log.")
    audit: str = Field(default="audit", description="The record of risky calls.")
    snapshots: str = Field(default="snapshots", description="What undo restores from.")
    themes: str = Field(default="themes", description="Your own themes.")
    index: str = Field(default="index", description="Code indexes and embedding models.")
    worktrees: str = Field(default="worktrees", description="Git worktrees of tasks and teammates.")
    queue: str = Field(default="queue", description="Background tasks and their logs.")
    memory: str = Field(default="memory", description="Saved facts, and each project's notes and checkpoint.")
    state: str = Field(default="state", description="Trust, saved rules and prompt history.")


class Log(Section):
    """The debug log. Keys are removed from it."""

    level: Literal["debug", "info", "warning", "error", "off"] = Field(
        default="info", description="debug, info, warning, error or off."
    )
    megabytes: float = Field(default=5, gt=0, description="The size at which a new file is begun.")
    keep_files: int = Field(default=3, ge=0, description="Full files that are kept.")
    keep_days: float = Field(default=14, gt=0, description="A file not written to for this long is deleted.")
