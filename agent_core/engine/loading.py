"""Finds and makes the features."""

import inspect
from typing import TYPE_CHECKING

from jace.agent_core.engine.feature import Feature
from jace.agent_core.settings.feature_list import feature_modules

if TYPE_CHECKING:
    from jace.agent_core.engine.runner import Runner


def feature_classes() -> list[type[Feature]]:
    """Import the classes that each `feature.py` defines. This is the slow part of loading."""
    return [
        found
        for module in feature_modules("feature")
        for found in vars(module).values()
        if isinstance(found, type) and issubclass(found, Feature) and found.__module__ == module.__name__
    ]


def make_features(runner: "Runner") -> list[Feature]:
    """Make one of each feature, passing the runner if its constructor takes an argument."""
    return [kind(*([runner] if inspect.signature(kind).parameters else [])) for kind in feature_classes()]
