"""Tells the model about errors that its writes bring in."""

from jace.agent_core.features.feature import Feature


class Diagnostics(Feature):
    pass
