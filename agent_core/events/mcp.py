"""The state of the MCP servers."""

from typing import Literal

from jace.agent_core.events import Live

ServerState = Literal["starting", "ready", "restarting", "failed", "disabled"]


class ServersChanged(Live, frozen=True, kw_only=True):
    """A server's state has changed, or what it offers."""

    states: dict[str, ServerState]
