"""What commands open on the full screen.

The view `X` of a command's result is `async def show_X(app, result)`, in the module that `VIEWS` names for it.
It runs in a worker, and its module loads on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from jace.agent_core.errors import JaceError
from jace.agent_core.events.client import Result
from jace.agent_core.text.language import local

if TYPE_CHECKING:
    from jace.app.tui.app import JaceApp

VIEWS = {
    "theme": "appearance",
    "layout": "appearance",
    "review": "changes",
    "rewound": "changes",
    "checks": "checks",
    "search": "code",
    "graph": "code",
    "context": "context",
    "cost": "cost",
    "help": "help",
    "keys": "help",
    "palette": "help",
    "mcp": "mcp",
    "agents": "plan",
    "tree": "plan",
    "node": "plan",
    "node_diff": "plan",
    "new": "sessions",
    "close": "sessions",
    "join": "sessions",
    "setup": "setup",
    "terminal": "terminal",
}


async def show(app: "JaceApp", view: str, result: Result | None = None) -> None:
    """Open a view. Only `checks`, `palette` and `setup` can do without a result."""
    try:
        await getattr(import_module(f"{__name__}.{VIEWS[view]}"), f"show_{view}")(app, result)
    except (JaceError, OSError) as error:
        app.show_error(local(error))
