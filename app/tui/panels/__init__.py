"""What commands open on the full screen. Each module is named after an `Outcome.action`, and has
`async def show(app: JaceApp, outcome: Outcome) -> None`, which runs in a worker.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from jace.agent_core.commands.command import Outcome
from jace.agent_core.errors import JaceError

if TYPE_CHECKING:
    from jace.app.tui.app import JaceApp


def exists(action: str) -> bool:
    return action.isidentifier() and find_spec(f"{__name__}.{action}") is not None


async def show(app: "JaceApp", outcome: Outcome) -> None:
    try:
        await import_module(f"{__name__}.{outcome.action}").show(app, outcome)
    except (JaceError, OSError) as error:
        app.show_error(str(error))
