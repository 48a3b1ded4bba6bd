"""Commands that go on in the background."""

from jace.agent_core.features.feature import Feature


class Jobs(Feature):
    pass
