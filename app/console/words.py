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
    root = agent.config.root
    folder = "" if root == Path.cwd() else f" {shlex.quote(printable(str(root)))}"
    program = "jace-tui" if front_end == "full" else f"jace --ui {front_end}"
    return f"Carry on with: {program} --continue{folder}"
