"""Checks the MCP servers by starting them. Those of an untrusted project never reach the settings."""

import asyncio
import shlex
from collections.abc import AsyncIterator
from contextlib import suppress

from msgspec.structs import replace

from jace.agent_core.agent import Agent
from jace.agent_core.commands.launch import Finding
from jace.agent_core.errors import JaceError
from jace.agent_core.features.mcp.feature import McpServers
from jace.agent_core.features.mcp.server import Server
from jace.agent_core.features.mcp.settings import McpSettings
from jace.agent_core.settings.config import Config
from jace.agent_core.text.language import plural, tr
from jace.agent_core.workspace.programs import own_command


async def findings(config: Config, seconds: float, window: int | None) -> AsyncIterator[Finding]:
    for file in config.mcp_files:
        if file.problem:
            yield Finding("fail", "MCP", file.problem)
    if not any(file.servers for file in config.mcp_files):
        yield Finding("ok", "MCP", tr("No server is in use."))
        return
    no_restarts = replace(config.table(McpSettings), restarts=0)
    try:
        agent = Agent(replace(config, settings=replace(config.settings, mcp=no_restarts)))
    except JaceError:
        yield Finding("skip", "MCP", tr("Fix the model's settings first."))
        return
    # This feature alone starts, so no hook runs.
    feature = agent.feature(McpServers)
    try:
        await feature.start(agent.context())
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                for server in feature.servers.values():
                    await server.settled()
        found = [_finding(server, seconds) for server in feature.servers.values()]
    finally:
        await feature.stop()
    for finding in found:
        yield finding


def _finding(server: Server, seconds: float) -> Finding:
    if server.state == "ready":
        return Finding(
            "ok", "MCP", plural("{name}: {n} tool", "{name}: {n} tools", len(server.lists.tools), name=server.name)
        )
    if server.state == "disabled":
        return Finding("ok", "MCP", tr("{name}: disabled", name=server.name))
    if server.wants_sign_in:
        fix = tr(
            "Run {jace} -p {command}, or add a token to its headers in {file}.",
            jace=own_command(),
            command=shlex.quote(f"/mcp login {server.name}"),
            file=server.entry.source,
        )
        return Finding("fail", "MCP", tr("{name}: It wants you to sign in.", name=server.name), fix)
    problem = server.problem or tr("It was not ready in {seconds:g} s.", seconds=seconds)
    fix = tr(
        "Fix its entry in {source}. In jace-tui, /mcp shows its log and can disable it.", source=server.entry.source
    )
    return Finding("fail", "MCP", f"{server.name}: {problem}", fix)
