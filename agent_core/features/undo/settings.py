"""The `[snapshots]` table of config.toml."""

from jace.agent_core.settings.table import Positive, Table


class SnapshotSettings(Table, frozen=True):
    """Snapshots of the project, for undo."""

    table_name = "snapshots"

    enabled: bool = True
    """Off, nothing is saved and nothing can be undone."""
    max_count: Positive[int] = 1_000
    """Turns of one session whose snapshots are kept."""
    max_bytes: Positive[int] = 1_000_000_000
    """The size of one project's snapshots. Past it, the oldest go."""
    max_file_bytes: Positive[int] = 10_000_000
    """A larger file is saved only when a call would destroy it."""
    max_files: Positive[int] = 50_000
    """In a larger tree, only edited files are saved."""
    max_seconds: Positive[float] = 20
    """If a snapshot takes longer, only edited files are saved from then on."""
    keep_days: Positive[float] = 30
    """A session unused for this long loses its snapshots."""
    exclude: tuple[str, ...] = ()
    """Left out of snapshots, written as in .gitignore. Example: `["data/", "*.sqlite"]`"""

    def makes_edits_undoable(self) -> bool:
        return self.enabled
