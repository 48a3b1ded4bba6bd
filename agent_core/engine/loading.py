"""Finds the parts of each feature in its folder."""

import inspect
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING

from jace.agent_core import features
from jace.agent_core.engine.feature import Feature

if TYPE_CHECKING:
    from jace.agent_core.engine.runner import Runner


def feature_modules(part: str) -> Iterator[ModuleType]:
    """The module of that name, such as `commands`, of each feature that has one."""
    for name in features.FEATURES:
        if find_spec(module := f"{features.__name__}.{name}.{part}"):
            yield import_module(module)


def feature_classes() -> list[type[Feature]]:
    """Those that each `feature.py` defines. Importing them is the slow part of loading."""
    return [
        found
        for module in feature_modules("feature")
        for found in vars(module).values()
        if isinstance(found, type) and issubclass(found, Feature) and found.__module__ == module.__name__
    ]


def make_features(runner: "Runner") -> list[Feature]:
    """A feature gets the runner if its constructor takes an argument."""
    return [kind(*([runner] if inspect.signature(kind).parameters else [])) for kind in feature_classes()]
