"""What the panels of the sidebar share."""

from typing import ClassVar

from textual.content import Content
from textual.widget import Widget

from jace.agent_core.events import Event
from jace.agent_core.text.language import tr
from jace.widgets.fitting import spread

LISTED = 10
"""The most rows in a list of files or jobs."""


class Panel(Widget):
    """A heading and a few lines. It shows only while it has data, and a click or its key opens its details."""

    ALLOW_SELECT = False
    NAME: ClassVar[str]
    """Its heading."""
    COMMAND: ClassVar[str]
    KEY: ClassVar[str] = ""
    """The id of the App's binding that runs its command, if there is one."""

    def __init__(self, key: str) -> None:
        super().__init__()
        self._key = key
        self.display = False

    def take(self, event: Event) -> bool:
        """Take in an event. Returns whether it changed what the panel shows."""
        raise NotImplementedError

    @property
    def has_data(self) -> bool:
        raise NotImplementedError

    @property
    def heading(self) -> str:
        return tr(self.NAME)

    def summary(self) -> Content:
        """What follows the heading."""
        raise NotImplementedError

    def lines(self, width: int) -> list[Content]:
        raise NotImplementedError

    def in_short(self) -> Content:
        """A few words that stand in for it while the sidebar is folded away."""
        return Content()

    def render(self) -> Content:
        if not self.has_data:
            return Content()
        width = self.size.width or 30
        heading = Content.assemble((self.heading, "bold"), "  ", self.summary())
        return Content("\n").join(
            [spread(heading, Content.styled(self._key, "$text-muted"), width), *self.lines(width)]
        )

    @property
    def opener(self) -> tuple[str, str]:
        """The App's action that shows its details, with its argument."""
        return "command", self.COMMAND

    async def on_click(self) -> None:
        await self.open(*self.opener)

    async def open(self, action: str, argument: str) -> None:
        await self.app.run_action(f"{action}({argument!r})")
