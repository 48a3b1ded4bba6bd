"""The only place where the core reads the list of features."""

import os
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from types import ModuleType

from jace.agent_core import features


def feature_modules(part: str) -> Iterator[ModuleType]:
    """The module of that name, such as `commands`, of each feature that has one."""
    for name in features.FEATURES:
        if {part, f"{part}.py"} & _files(package := f"{features.__name__}.{name}"):
            yield import_module(f"{package}.{part}")


@cache
def _files(package: str) -> frozenset[str]:
    return frozenset(os.listdir(import_module(package).__path__[0]))  # noqa: PTH208
