"""The `[mcp]` table of config.toml."""

from pydantic import Field

from jace.agent_core.settings.table import Table


class McpSettings(Table):
    """MCP servers. They are listed in mcp.json."""

    table_name = "mcp"

    first_wait: float = Field(default=8, ge=0, description="Seconds from a server's start that a request waits for it.")
    start_timeout: float = Field(default=60, gt=0, description="Seconds that a server may take to start.")
    call_timeout: float = Field(default=300, gt=0, description="Seconds that a call may go without answer or progress.")
    restarts: int = Field(default=5, ge=0, description="How often in a row a crashed server is started again.")
    backoff: float = Field(
        default=1, ge=0, description="Seconds before the first restart. Each further one doubles it."
    )
    direct_share: float = Field(
        default=0.05, ge=0, le=1, description="The share of the window for servers' tools. The rest are on demand."
    )
    assumed_window: int = Field(default=64_000, ge=1, description="The window to take that share of, if it is unknown.")
    direct_tools: int = Field(default=100, ge=0, description="The most tools of servers in a request.")
    result_characters: int = Field(default=40_000, ge=200, description="A longer result or resource is cut.")
    indexed_resources: int = Field(
        default=50, ge=0, description="How many of each server's resources a model with a large window is told of."
    )
    log_lines: int = Field(default=200, ge=1, description="Lines of each server's stderr that are kept.")
    disabled: tuple[str, ...] = Field(default=(), description="Servers that are not started. /mcp disable adds one.")
    trust_read_only: tuple[str, ...] = Field(
        default=(), description="Servers whose tools run unasked if they are marked read-only."
    )
