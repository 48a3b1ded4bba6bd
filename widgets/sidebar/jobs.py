"""The sidebar's panel for background jobs."""

from textual.content import Content

from jace.agent_core.events import Event, SessionStarted
from jace.agent_core.events.features import JobEnded, JobStarted
from jace.agent_core.text import one_line
from jace.agent_core.text.language import marked, plural
from jace.widgets.sidebar.panel import LISTED, Panel


class JobsPanel(Panel):
    """The commands that run in the background."""

    NAME, COMMAND = marked("Jobs"), "/jobs"

    def __init__(self, key: str) -> None:
        super().__init__(key)
        self._commands: dict[int, str] = {}

    def take(self, event: Event) -> bool:
        match event:
            case SessionStarted():
                self._commands = {}
            case JobStarted():
                self._commands[event.job] = event.command
            case JobEnded():
                self._commands.pop(event.job, None)
            case _:
                return False
        return True

    @property
    def has_data(self) -> bool:
        return bool(self._commands)

    def summary(self) -> Content:
        return Content(str(len(self._commands)))

    def in_short(self) -> Content:
        return Content.styled(plural("{n} job", "{n} jobs", len(self._commands)), "$primary")

    def lines(self, width: int) -> list[Content]:
        rows = (Content.assemble(("● ", "$primary"), one_line(command)) for command in self._commands.values())
        return [row.truncate(width, ellipsis=True) for row in rows][:LISTED]
