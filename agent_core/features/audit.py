"""Records every risky call."""

from jace.agent_core.features.feature import Feature


class Audit(Feature):
    pass
