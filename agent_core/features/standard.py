"""The features and tools that every agent has. Hooks run in this order."""

from collections.abc import Sequence
from typing import Any

from jace.agent_core.engine.feature import Feature
from jace.agent_core.engine.runner import Runner
from jace.agent_core.features.audit.feature import Audit
from jace.agent_core.features.background.feature import BackgroundTasks
from jace.agent_core.features.browser.feature import Browser
from jace.agent_core.features.code_index.feature import CodeSearch
from jace.agent_core.features.code_index.graph.feature import CodeGraph
from jace.agent_core.features.compression.feature import Compression
from jace.agent_core.features.diagnostics.feature import Diagnostics
from jace.agent_core.features.git.feature import GitTools
from jace.agent_core.features.hooks.feature import Hooks
from jace.agent_core.features.images.feature import Images
from jace.agent_core.features.instructions.feature import Instructions
from jace.agent_core.features.jobs.feature import Jobs
from jace.agent_core.features.ledger.feature import Ledger
from jace.agent_core.features.mcp.feature import McpServers
from jace.agent_core.features.memory.checkpoint_writer import forget_session
from jace.agent_core.features.memory.feature import Memory
from jace.agent_core.features.mentions.feature import Mentions
from jace.agent_core.features.plans.feature import Plans
from jace.agent_core.features.plugins.feature import Plugins
from jace.agent_core.features.reminders.feature import Reminders
from jace.agent_core.features.retention.feature import Retention
from jace.agent_core.features.secret_guard.feature import SecretGuard
from jace.agent_core.features.skills.feature import Skills
from jace.agent_core.features.teams.feature import Teams
from jace.agent_core.features.undo.feature import Undo
from jace.agent_core.features.web.feature import Web
from jace.agent_core.tools.base import Tool
from jace.agent_core.tools.builtin import builtin_tools
from jace.agent_core.tools.registry import Registry


def load_features(
    runner: Runner, added: Sequence[Feature], tools: Sequence[Tool[Any]]
) -> tuple[list[Feature], Registry]:
    features = [
        Reminders(),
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
