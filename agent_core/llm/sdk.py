"""The `openai` SDK's HTTP client, without the two thousand API types that take nine tenths of its import time.

Its own packages import every type in their `__init__`. So its files are loaded under a private name, below packages
that have no `__init__`. `sys.modules["openai"]` is never touched, and a program that embeds Jace gets the whole SDK.
"""

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

_ALIAS = "_jace_openai"
_HOLLOW = ("", ".lib", ".types", ".types.shared")
_USED = {
    "_client": ("AsyncOpenAI",),
    "_exceptions": ("APIError", "APIStatusError"),
    "_streaming": ("AsyncStream",),
    "_types": ("Omit", "RequestOptions"),
}


def _load() -> Any:
    real = None if "openai" in sys.modules else importlib.util.find_spec("openai")
    if real is None or real.origin is None:
        return importlib.import_module("openai")
    for package in _HOLLOW:
        spec = ModuleSpec(_ALIAS + package, None, is_package=True)
        spec.submodule_search_locations = [str(Path(real.origin).parent.joinpath(*package.split(".")))]
        sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        files = {file: importlib.import_module(f"{_ALIAS}.{file}") for file in _USED}
        return SimpleNamespace(**{name: getattr(files[file], name) for file in _USED for name in _USED[file]})
    except (ImportError, AttributeError):
        # Another release has moved its files. That costs time and nothing else.
        return importlib.import_module("openai")


if TYPE_CHECKING:
    import openai as openai
else:
    openai = _load()
