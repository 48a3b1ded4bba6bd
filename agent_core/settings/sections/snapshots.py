"""Snapshots of the project, for undo."""

from jace.agent_core.settings.sections.base import Section


class Snapshots(Section):
    """Snapshots of the project, for undo."""
