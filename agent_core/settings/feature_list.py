"""The only place where the core reads the list of features."""

from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from jace.agent_core import features


def feature_modules(part: str) -> Iterator[ModuleType]:
    """The module of that name, such as `commands`, of each feature that has one."""
    for name in features.FEATURES:
        if find_spec(module := f"{features.__name__}.{name}.{part}"):
            yield import_module(module)
