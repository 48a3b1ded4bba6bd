"""The engine, and the library's public API. It speaks only in events and draws nothing."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jace.agent_core import events
    from jace.agent_core.agent import Agent
    from jace.agent_core.errors import JaceError
    from jace.agent_core.events.questions import Answer
    from jace.agent_core.tools.function import tool

__all__ = ["Agent", "Answer", "JaceError", "events", "tool"]

_HOMES = {"Agent": "agent", "Answer": "events.questions", "JaceError": "errors", "tool": "tools.function"}


def __getattr__(name: str) -> Any:
    # Widgets import this package for its events, and must not pay for the engine.
    if name == "events":
        return importlib.import_module(f"{__name__}.events")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
