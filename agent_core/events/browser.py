"""Which browser a session uses."""

from typing import Literal

from jace.agent_core.events import Event


class BrowserChosen(Event, frozen=True, kw_only=True):
    mode: Literal["off", "isolated", "shared"]
    port: int = 0
    """Of a shared browser."""
