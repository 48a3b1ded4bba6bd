"""/snapshot: what the snapshot store holds, and emptying it."""

import asyncio

from jace.agent_core.agent import Agent
from jace.agent_core.commands.command import Command, Outcome, said
from jace.agent_core.errors import JaceError
from jace.agent_core.events.display import Report
from jace.agent_core.events.questions import Confirm
from jace.agent_core.features.undo.commands.undo import require_idle, turn_rows
from jace.agent_core.features.undo.feature import Undo
from jace.agent_core.features.undo.settings import SnapshotSettings
from jace.agent_core.text import count
from jace.agent_core.workspace.files import size

_MOST_TURNS = 10


async def snapshot(agent: Agent, text: str) -> Outcome:
    if text.lower() not in ("", *_ACTIONS):
        raise JaceError(f"There is no /snapshot {text[:40]}. Use /snapshot status or /snapshot clean.")
    return await _ACTIONS[text.lower() or "status"](agent)


async def _status(agent: Agent) -> Outcome:
    from jace.agent_core.features.undo.store import bytes_in

    feature, settings = agent.feature(Undo), agent.config.table(SnapshotSettings)
    store, trouble = await feature.worker(agent.context()).run(lambda tracker: (tracker.store, tracker.problem()))
    here, everywhere = await asyncio.to_thread(lambda: (bytes_in(store.folder), bytes_in(store.folder.parent)))
    state = (trouble or "on") if settings.enabled else "off (snapshots.enabled)"
    rows = [
        ("State", state),
        ("Kept", f"{count(len(store.turns()), 'turn')}, of {settings.max_count:,} at most for each session"),
        ("Size", f"{size(here)}, of {size(settings.max_bytes)} at most; {size(everywhere)} for all projects"),
        ("Caps", f"{size(settings.max_file_bytes)} a file, {settings.max_files:,} files, {settings.max_seconds:g} s"),
        ("Left out", ", ".join(["what .gitignore names", *settings.exclude])),
        ("Folder", str(store.folder)),
    ]
    rows += [(f"/restore {n}", f"{name}, {files}") for n, name, files in turn_rows(feature.timeline)[:_MOST_TURNS]]
    return Outcome(Report(title="Snapshots", rows=tuple(rows)))


async def _clean(agent: Agent) -> Outcome:
    from jace.agent_core.features.undo.store import clean

    require_idle(agent)
    if agent.attended:
        text = "No turn so far, of any session in this project, can be undone afterwards. Your files stay as they are."
        answer = await agent.ask(Confirm(topic="snapshots", title="Remove this project's snapshots?", text=text))
        if answer.choice != "yes":
            return said("Nothing was removed.")
    freed = await agent.feature(Undo).worker(agent.context()).run(lambda tracker: clean(tracker.store))
    return said(f"Removed this project's snapshots, which freed {size(freed)}.")


_ACTIONS = {"status": _status, "clean": _clean}

COMMANDS = (
    Command(
        "snapshot",
        "Show or remove what undo restores from",
        snapshot,
        "[status|clean]",
        choices=lambda _: [*_ACTIONS],
        topic="Changes",
    ),
)
