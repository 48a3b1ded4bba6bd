"""Shows how far the code index is. It loads after the first frame."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from jace.agent_core.events import Event
from jace.agent_core.events.search import IndexProgress

if TYPE_CHECKING:
    from jace.app.tui.app import JaceApp


def show_progress(app: "JaceApp", batch: Sequence[Event]) -> None:
    if texts := [event.text for event in batch if isinstance(event, IndexProgress)]:
        app.status_bar.progress = texts[-1] and f"{texts[-1]} · {app.keymap.label('app.cancel')} stops"
