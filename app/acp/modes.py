"""The editor's one list of modes: the permission modes, and then the ways to run a turn."""

from acp import schema

from jace.agent_core import events as ev
from jace.agent_core.commands.permissions import MODES
from jace.agent_core.errors import JaceError
from jace.agent_core.session import Session

_PLANNING = {
    "plan": "Each message gets a plan, which you review before it runs.",
    "team": "As plan, and a reviewer checks the work on each task.",
}
_ALL = dict([*MODES.items(), *_PLANNING.items()])


def current_mode(status: ev.StatusChanged) -> str:
    return status.mode if status.mode in _PLANNING else status.permissions


async def modes_of(session: Session) -> schema.SessionModeState:
    modes = [schema.SessionMode(id=name, name=name.capitalize(), description=text) for name, text in _ALL.items()]
    return schema.SessionModeState(current_mode_id=current_mode((await session.state()).status), available_modes=modes)


async def select_mode(session: Session, name: str) -> None:
    if name in _PLANNING:
        await session.query("set_mode", type(None), mode=name)
    elif name in MODES:
        await session.query("set_mode", type(None), mode="react", permissions=name)
    else:
        raise JaceError(f"There is no mode {name!r}. Choose one of {', '.join(_ALL)}.")
