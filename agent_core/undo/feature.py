"""Joins snapshots and undo to an agent."""

from jace.agent_core.features.feature import Feature


class Undo(Feature):
    pass
