"""The features and tools that every agent has. Hooks run in this order."""

from collections.abc import Sequence
from typing import Any

from jace.agent_core.background.feature import BackgroundTasks
from jace.agent_core.browser.feature import Browser
from jace.agent_core.compression.feature import Compression
from jace.agent_core.features.audit import Audit
from jace.agent_core.features.bearings import Bearings
from jace.agent_core.features.diagnostics import Diagnostics
from jace.agent_core.features.feature import Feature
from jace.agent_core.features.git import GitTools
from jace.agent_core.features.jobs import Jobs
from jace.agent_core.features.mentions import Mentions
from jace.agent_core.features.plugins import Plugins
from jace.agent_core.features.retention import Retention
from jace.agent_core.features.secrets import SecretGuard
from jace.agent_core.hooks.feature import Hooks
from jace.agent_core.images.feature import Images
from jace.agent_core.instructions.feature import Instructions
from jace.agent_core.ledger.feature import Ledger
from jace.agent_core.mcp.feature import McpServers
from jace.agent_core.memory.feature import Memory
from jace.agent_core.memory.scribe import forget_session
from jace.agent_core.plans.feature import Plans
from jace.agent_core.rag.feature import CodeSearch
from jace.agent_core.rag.graph.feature import CodeGraph
from jace.agent_core.runner import Runner
from jace.agent_core.skills.feature import Skills
from jace.agent_core.teams.feature import Teams
from jace.agent_core.tools.base import Tool
from jace.agent_core.tools.builtin import builtin_tools
from jace.agent_core.tools.registry import Registry
from jace.agent_core.undo.feature import Undo
from jace.agent_core.web.feature import Web


def equip(runner: Runner, added: Sequence[Feature], tools: Sequence[Tool[Any]]) -> tuple[list[Feature], Registry]:
    features = [
        Bearings(),
        Mentions(),
        Jobs(),
        Diagnostics(),
        GitTools(),
        Images(),
        Ledger(runner),
        Plans(runner),
        Teams(runner),
        CodeSearch(runner),
        CodeGraph(runner),
        McpServers(runner),
        Web(runner),
        Browser(runner),
        Memory(runner),
        Instructions(runner),
        Skills(runner),
        Hooks(runner),
        BackgroundTasks(runner),
        Undo(),
        Retention(forget_session),
        SecretGuard(),
        Audit(),
        *added,
    ]
    features = [*features, Compression(features)]
    own = [*builtin_tools(), *(tool for feature in features for tool in feature.tools())]
    plugins = Plugins(taken={tool.name for tool in own})
    return [plugins, *features], Registry([*own, *plugins.tools(), *tools])
