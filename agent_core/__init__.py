"""The engine. It speaks only in events and draws nothing."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jace.agent_core.agent import Agent

__all__ = ["Agent"]


def __getattr__(name: str) -> Any:
    # Widgets import this package for its events, and must not pay for the engine.
    if name == "Agent":
        from jace.agent_core.agent import Agent

        return Agent
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
