"""What a click on the checks shows."""

from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.content import Content

from jace.agent_core.events.client import Result
from jace.agent_core.text.language import tr
from jace.app.tui.app import JaceApp
from jace.widgets.key_button import KeyButton
from jace.widgets.overlay import Overlay
from jace.widgets.prose import Prose


class ChecksCard(Overlay):
    """Its result is the command to run, if any."""

    DEFAULT_CSS = "ChecksCard VerticalScroll { height: auto; max-height: 70vh; margin-bottom: 1; }"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "close('/verify')")]

    def __init__(self, checks: Content) -> None:
        super().__init__(tr("Checks"), "", VerticalScroll(Prose(checks)), KeyButton("enter", tr("Run"), main=True))

    def on_key_button_pressed(self) -> None:
        self.action_close("/verify")


async def show_checks(app: JaceApp, _: Result | None) -> None:
    view = app.view
    if line := await app.push_screen_wait(ChecksCard(view.sidebar.checks.in_full())):
        view.start_command(line)
