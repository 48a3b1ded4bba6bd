"""Setting up MCP servers for a real agent."""

import json
import os
import sys
from pathlib import Path

from jace.agent_core.features.mcp.feature import McpServers
from support.commands import result_of
from support.model_server import Say, call

PATIENT = {"mcp.first_wait": 60, "mcp.backoff": 0.01}
"""Flags under which a loaded machine makes no server late."""


def scripted(**options):
    """An entry for support/mcp_server.py."""
    options.setdefault("notes", str(Path.home() / "notes"))
    return {
        "command": sys.executable,
        "args": ["-S", str(Path(__file__).with_name("mcp_server.py")), json.dumps(options)],
    }


def notes():
    path = Path.home() / "notes"
    return path.read_text().splitlines() if path.exists() else []


def write_servers(path=None, /, **servers):
    path = path or Path(os.environ["HOME"], ".jace", "mcp.json")
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"mcpServers": servers}))


def servers(agent):
    return agent.feature(McpServers).servers


def offered(request):
    """By name, the servers' tools in a request's body."""
    tools = [tool["function"] for tool in request["tools"]]
    return {tool["name"]: tool for tool in tools if tool["name"].startswith("mcp__")}


async def called(agent, server, tool="mcp__a__echo", /, **arguments):
    """Have the model call a tool, and return what it got back."""
    return await result_of(agent, server, Say(calls=[call(tool, **arguments)]))
