"""A screen over the session that follows the agents' progress."""

from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static

from jace.agent_core.events import MAIN
from jace.widgets.agents.strip import AgentStrip
from jace.widgets.key_button import KeyButton
from jace.widgets.overlay import CloseOnceScreen
from jace.widgets.textual_fixes import bindings_for

_KEY_NAMES = {"esc": "escape", "←": "left", "→": "right", "/": "slash"}


class LiveScreen(CloseOnceScreen):
    """The base of such screens. A subclass composes `waiting` and its buttons, and implements `follow`."""

    DEFAULT_CSS = """
    LiveScreen {
        .waiting { display: none; height: 1; padding: 0 1; color: $warning; text-style: bold; text-wrap: nowrap; }
        .buttons { padding: 0 1; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "close")]

    def __init__(self, strip: AgentStrip) -> None:
        super().__init__()
        self.progress = strip.progress
        self.waiting = Static(classes="waiting")
        """The screen covers questions, so it says when there is one."""
        self._changed = strip.changed

    def on_mount(self) -> None:
        self._changed.subscribe(self, lambda _: self._follow())
        self._follow()

    def follow(self) -> None:
        raise NotImplementedError

    async def on_key_button_pressed(self, event: KeyButton.Pressed) -> None:
        await self.run_action(bindings_for(self, _KEY_NAMES.get(event.key, event.key))[0].action)

    def _follow(self) -> None:
        roster = self.progress.roster
        asker = next(iter(roster.askers.values()), None)
        self.waiting.display = asker is not None
        if asker:
            name = "Jace" if asker == MAIN else roster.name(asker)
            self.waiting.update(Content(f"? {name} waits for your answer. Close this to give it."))
        self.follow()
