"""The sidebar beside the transcript, and the list of its panels."""

from collections.abc import Callable, Sequence

from textual.containers import VerticalScroll
from textual.content import Content

from jace.agent_core.events import MAIN, Event, ToolFinished
from jace.agent_core.events.talk import TALK
from jace.widgets.clicking import clickable
from jace.widgets.sidebar.changes import ChangesPanel
from jace.widgets.sidebar.checks import ChecksPanel
from jace.widgets.sidebar.jobs import JobsPanel
from jace.widgets.sidebar.panel import Panel
from jace.widgets.sidebar.plan import PlanPanel
from jace.widgets.sidebar.usage import ContextPanel, CostPanel

PANELS: tuple[type[Panel], ...] = (PlanPanel, ChecksPanel, ChangesPanel, JobsPanel, ContextPanel, CostPanel)
"""From the top down."""


class Sidebar(VerticalScroll, can_focus=False):
    def __init__(self, key_of: Callable[[str], str]) -> None:
        self._panels = [kind(key_of(kind.KEY) if kind.KEY else kind.COMMAND) for kind in PANELS]
        super().__init__(*self._panels, classes="-empty")
        self.changes = next(panel for panel in self._panels if isinstance(panel, ChangesPanel))
        self.checks = next(panel for panel in self._panels if isinstance(panel, ChecksPanel))

    def in_short(self) -> Content:
        """What the user should know of the panels while the sidebar is folded away."""
        panels = self._panels if self.has_class("-folded") else []
        shorts = (clickable(panel.in_short(), *panel.opener) for panel in panels if panel.has_data)
        return Content("   ").join(filter(None, shorts))

    @property
    def is_blank(self) -> bool:
        return not any(panel.display for panel in self._panels)

    def apply(self, events: Sequence[Event]) -> bool:
        """Returns whether a panel has changed."""
        telling = [event for event in events if _may_matter(event)]
        changed = [panel for panel in self._panels if sum(map(panel.take, telling))]
        for panel in changed:
            panel.display = panel.has_data
            panel.refresh(layout=True)
        if changed:
            self.set_class(self.is_blank, "-empty")
        return bool(changed)


def _may_matter(event: Event) -> bool:
    """Whether a panel may need the event. Of the main agent's messages and calls, they count only the edits."""
    return (
        type(event) not in TALK or event.agent_id != MAIN or (type(event) is ToolFinished and event.effect == "write")
    )
