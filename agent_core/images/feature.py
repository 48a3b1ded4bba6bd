"""Joins this package to an agent."""

from jace.agent_core.features.feature import Feature


class Images(Feature):
    pass
