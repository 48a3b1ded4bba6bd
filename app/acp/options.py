"""What an editor lets its user pick for a session: the mode, the model and the thinking level."""

from collections.abc import Mapping
from typing import Any

from acp import schema

from jace.agent_core import events as ev
from jace.agent_core.commands.model import LEVELS
from jace.agent_core.commands.permissions import MODES
from jace.agent_core.errors import JaceError
from jace.agent_core.events.display import mode_name
from jace.agent_core.session import Session
from jace.agent_core.text import one_line
from jace.agent_core.text.language import marked, tr

_PLANNING = {
    "plan": marked("Each message gets a plan, which you review before it runs."),
    "team": marked("As plan, and a reviewer checks the work on each task."),
}
_ALL = dict([*MODES.items(), *_PLANNING.items()])
Option = schema.SessionConfigOptionSelect | schema.SessionConfigOptionBoolean


def current_mode(status: ev.StatusChanged) -> str:
    return status.mode if status.mode in _PLANNING else status.permissions


async def modes_of(session: Session) -> schema.SessionModeState:
    """The modes, for an editor that does not know options."""
    modes = [
        schema.SessionMode(id=name, name=mode_name(name).capitalize(), description=tr(text))
        for name, text in _ALL.items()
    ]
    return schema.SessionModeState(current_mode_id=current_mode((await session.state()).status), available_modes=modes)


async def options_of(session: Session) -> list[Option]:
    """Each option with its value. Until a model is set, there is only the mode."""
    choices = await session.query("model_choices", dict[str, Any])
    status = (await session.state()).status
    modes = {name: mode_name(name).capitalize() for name in _ALL}
    options = [_option("mode", tr("Mode"), current_mode(status), modes, _ALL)]
    if status.model:
        models = {name: name for name in choices["models"]}
        levels = {level: tr(level) for level in LEVELS}
        options += [
            _option("model", tr("Model"), status.model, models | {status.model: status.model}, {}),
            _option("thought_level", tr("Thinking level"), choices["thinking"], levels, {}),
        ]
    return options


async def select(session: Session, option: str, value: str) -> None:
    """Set an option for this session alone. An editor keeps its own defaults, and sends them to each new one."""
    if option == "mode" and value in _PLANNING:
        await session.query("set_mode", type(None), mode=value)
    elif option == "mode" and value in MODES:
        await session.query("set_mode", type(None), mode="react", permissions=value)
    elif option == "mode":
        raise JaceError("There is no mode {name!r}. Choose one of {modes}.", name=value, modes=", ".join(_ALL))
    elif option == "model":
        if value not in (await session.query("model_choices", dict[str, Any]))["models"]:
            raise JaceError("The model {name!r} is not set up. /model lists those that are.", name=one_line(value, 80))
        await session.query("use_model", type(None), name=value, save=False)
    elif option == "thought_level":
        await session.query("use_thinking", type(None), level=value, save=False)
    else:
        raise JaceError("There is no option {name!r}. There are mode, model and thought_level.", name=option[:40])


def _option(category: str, title: str, current: str, names: Mapping[str, str], notes: Mapping[str, str]) -> Option:
    values = [
        schema.SessionConfigSelectOption(value=value, name=name, description=tr(notes[value]) if notes else None)
        for value, name in names.items()
    ]
    return schema.SessionConfigOptionSelect(
        id=category, category=category, name=title, current_value=current, options=values
    )
