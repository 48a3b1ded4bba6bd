"""An editor has one list of modes, so it holds the permission modes and then the ways to run a turn."""

from acp import schema

from jace.agent_core.agent import Agent
from jace.agent_core.commands.permissions import MODES
from jace.agent_core.errors import JaceError

_PLANNING = {
    "plan": "Each message gets a plan, which you review before it runs.",
    "team": "As plan, and a reviewer checks the work on each task.",
}
_ALL = dict([*MODES.items(), *_PLANNING.items()])


def current_mode(agent: Agent) -> str:
    return agent.runner.mode if agent.runner.mode in _PLANNING else agent.policy.mode


def modes_of(agent: Agent) -> schema.SessionModeState:
    modes = [schema.SessionMode(id=name, name=name.capitalize(), description=text) for name, text in _ALL.items()]
    return schema.SessionModeState(current_mode_id=current_mode(agent), available_modes=modes)


def select_mode(agent: Agent, name: str) -> None:
    if name in _PLANNING:
        agent.set_mode(name)
    elif name in MODES:
        agent.set_mode("react")
        agent.set_permissions(name)
    else:
        raise JaceError(f"There is no mode {name!r}. Choose one of {', '.join(_ALL)}.")
