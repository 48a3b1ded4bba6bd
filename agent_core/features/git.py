"""Offers the git tools."""

from jace.agent_core.features.feature import Feature


class GitTools(Feature):
    pass
