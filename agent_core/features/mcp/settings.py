"""The `[mcp]` table of config.toml."""

from typing import Annotated

from msgspec import Meta

from jace.agent_core.settings.table import NonNegative, Positive, Table


class McpSettings(Table, frozen=True):
    """MCP servers. They are listed in mcp.json."""

    table_name = "mcp"

    first_wait: NonNegative[float] = 8
    """Seconds from a server's start that a request waits for it."""
    start_timeout: Positive[float] = 60
    """Seconds that a server may take to start."""
    call_timeout: Positive[float] = 300
    """Seconds that a call may go without answer or progress."""
    restarts: NonNegative[int] = 5
    """How often in a row a crashed server is started again."""
    backoff: NonNegative[float] = 1
    """Seconds before the first restart. Each further one doubles it."""
    direct_share: Annotated[float, Meta(ge=0, le=1)] = 0.05
    """The share of the window for servers' tools. The rest are on demand."""
    assumed_window: Positive[int] = 64_000
    """The window to take that share of, if it is unknown."""
    direct_tools: NonNegative[int] = 100
    """The most tools of servers in a request."""
    result_characters: Annotated[int, Meta(ge=200)] = 40_000
    """A longer result or resource is cut."""
    indexed_resources: NonNegative[int] = 50
    """How many of each server's resources a model with a large window is told of."""
    log_lines: Positive[int] = 200
    """Lines of each server's stderr that are kept."""
    disabled: tuple[str, ...] = ()
    """Servers that are not started. /mcp disable adds one."""
    trust_read_only: tuple[str, ...] = ()
    """Servers whose tools run unasked if they are marked read-only."""
