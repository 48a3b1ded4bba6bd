"""The `[snapshots]` table of config.toml."""

from pydantic import Field

from jace.agent_core.settings.table import Table


class SnapshotSettings(Table):
    """Snapshots of the project, for undo."""

    table_name = "snapshots"

    enabled: bool = Field(default=True, description="Off, nothing is saved and nothing can be undone.")
    max_count: int = Field(default=1_000, ge=1, description="Turns of one session whose snapshots are kept.")
    max_bytes: int = Field(
        default=1_000_000_000, ge=1, description="The size of one project's snapshots. Past it, the oldest go."
    )
    max_file_bytes: int = Field(
        default=10_000_000, ge=1, description="A larger file is saved only when a call would destroy it."
    )
    max_files: int = Field(default=50_000, ge=1, description="In a larger tree, only edited files are saved.")
    max_seconds: float = Field(
        default=20, gt=0, description="If a snapshot takes longer, only edited files are saved from then on."
    )
    keep_days: float = Field(default=30, gt=0, description="A session unused for this long loses its snapshots.")
    exclude: tuple[str, ...] = Field(
        default=(), description="Left out of snapshots, written as in .gitignore.", examples=[["data/", "*.sqlite"]]
    )

    def makes_edits_undoable(self) -> bool:
        return self.enabled
