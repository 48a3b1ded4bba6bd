"""Attaches the files that a message names with `@path`."""

from jace.agent_core.features.feature import Feature


class Mentions(Feature):
    pass
