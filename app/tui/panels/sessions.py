"""What /new, /close and the commands that join a live session do on the screen."""

import asyncio
from pathlib import Path

from jace.agent_core.events.client import Result
from jace.agent_core.events.questions import Option
from jace.agent_core.text.language import tr
from jace.app.tui.app import JaceApp
from jace.app.tui.session_view import SessionView
from jace.widgets.overlay import Overlay
from jace.widgets.picker import Picker


def _places() -> tuple[Option, ...]:
    return (
        Option(value="worktree", label=tr("In a worktree of its own"), note=tr("/worktree merge brings its work back")),
        Option(value="shared", label=tr("In the same folder"), note=tr("both may change the same files")),
    )


class PlacePicker(Overlay):
    def __init__(self) -> None:
        super().__init__(tr("Where should the new session work?"), tr("↑↓ move · enter choose"), Picker(_places()))

    def on_picker_picked(self, message: Picker.Picked) -> None:
        self.action_close(message.option.value)


async def show_new(app: JaceApp, _: Result) -> None:
    if not (options := app.sessions.options):
        await app.run_command("/session new")
        return
    folder = str(Path(options.working_dir or ".").expanduser().resolve())
    writer = next((view.session for view in app.sessions.views if _may_write(view, folder)), None)
    possible = await writer.query("has_worktrees", bool) if writer else False
    if writer and possible:
        if not (place := await app.push_screen_wait(PlacePicker())):
            return
        if place == "worktree":
            await app.sessions.new(lambda: writer.query("new_worktree", str))
            return
    await app.sessions.new(lambda: asyncio.sleep(0, folder))


def _may_write(view: SessionView, folder: str) -> bool:
    status = view.link.state.status if view.connected and not view.lost else None
    return status is not None and status.folder == folder and status.permissions != "read-only"


async def show_close(app: JaceApp, _: Result) -> None:
    app.sessions.close()


async def show_join(app: JaceApp, result: Result) -> None:
    if not await app.sessions.join(session_id := result.data_as(str)):
        app.action_command(f"/resume {session_id}")
