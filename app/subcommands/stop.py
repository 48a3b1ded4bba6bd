"""`jace stop`."""

import argparse
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from jace.agent_core.errors import JaceError, SessionError
from jace.agent_core.settings.config import Origin
from jace.agent_core.text.language import tr
from jace.agent_core.workspace.programs import own_command
from jace.app.host import registry


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help=tr("a live session's id, the start or end of it, or its saved name"))


def run_unloaded(options: argparse.Namespace, origin: Origin) -> int:
    wanted, live = options.id, registry.live_sessions(origin.default_home)
    found = (
        [entry for entry in live if entry.id == wanted]
        or [entry for entry in live if _is_named(entry, wanted, origin)]
        or [entry for entry in live if wanted and (entry.id.startswith(wanted) or entry.id.endswith(wanted))]
    )
    if not found:
        raise SessionError(
            "There is no live session {wanted!r}. `{jace} ps` lists them.", jace=own_command(), wanted=wanted
        )
    if len(found) > 1:
        raise SessionError(
            "{wanted!r} fits several live sessions: {ids}.", wanted=wanted, ids=", ".join(entry.id for entry in found)
        )
    registry.stop(found[0].pid)
    print(tr("Stopped session {id}.", id=found[0].id))
    return 0


def _is_named(entry: registry.Entry, name: str, origin: Origin) -> bool:
    """Whether the session has that name in its own project, which need not be this one."""
    from jace.agent_core.settings.load import load
    from jace.agent_core.storage.store import Store

    with suppress(JaceError, OSError):
        return Store(load(replace(origin, root=Path(entry.project)))).names.find(name) == entry.id
    return False
