"""The first and the last words of a session."""

import shlex
from importlib.metadata import version
from pathlib import Path

from jace.agent_core.agent import Agent
from jace.agent_core.text import printable


def greeting(agent: Agent) -> str:
    model = agent.endpoint.name if agent.endpoint else "no model"
    return printable(f"Jace {version('jace')} with {model} in {agent.config.root}")


def carry_on(agent: Agent, front_end: str) -> str:
    """Empty when there is nothing to carry on."""
    root = agent.config.root
    folder = "" if root == Path.cwd() else f" {shlex.quote(printable(str(root)))}"
    return f"Carry on with: jace --ui {front_end} --continue{folder}" if agent.has_turns else ""
