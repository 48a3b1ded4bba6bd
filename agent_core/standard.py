"""The features that every agent has. Hooks run in this order."""

from jace.agent_core.features.audit import Audit
from jace.agent_core.features.bearings import Bearings
from jace.agent_core.features.diagnostics import Diagnostics
from jace.agent_core.features.feature import Feature
from jace.agent_core.features.git import GitTools
from jace.agent_core.features.jobs import Jobs
from jace.agent_core.features.mentions import Mentions
from jace.agent_core.undo.feature import Undo


def standard_features() -> list[Feature]:
    return [Bearings(), Mentions(), Jobs(), Diagnostics(), GitTools(), Undo(), Audit()]
