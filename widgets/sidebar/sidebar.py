"""The column of panels beside the transcript."""

from collections.abc import Callable, Sequence

from textual.containers import VerticalScroll

from jace.agent_core.events import MAIN, Event, ToolFinished
from jace.agent_core.events.talk import TALK
from jace.widgets.sidebar.changes import ChangesPanel
from jace.widgets.sidebar.context import ContextPanel
from jace.widgets.sidebar.cost import CostPanel
from jace.widgets.sidebar.panel import Panel
from jace.widgets.sidebar.plan import PlanPanel

PANELS: dict[str, type[Panel]] = {
    f"sidebar.{kind.NAME.lower()}": kind for kind in (PlanPanel, ContextPanel, CostPanel, ChangesPanel)
}
"""From the top down, by the id of the key that opens each."""


class Sidebar(VerticalScroll, can_focus=False):
    def __init__(self, key_of: Callable[[str], str]) -> None:
        self._panels = [kind(key_of(key_id)) for key_id, kind in PANELS.items()]
        super().__init__(*self._panels, classes="-empty")

    @property
    def is_blank(self) -> bool:
        return not any(panel.display for panel in self._panels)

    def apply(self, events: Sequence[Event]) -> None:
        telling = [event for event in events if _may_tell(event)]
        changed = [panel for panel in self._panels if sum(map(panel.take, telling))]
        for panel in changed:
            panel.display = panel.has_data
            panel.refresh(layout=True)
        if changed:
            self.set_class(self.is_blank, "-empty")


def _may_tell(event: Event) -> bool:
    """Of the main agent's talk, which is most of a long session, the panels count only the edits."""
    return (
        type(event) not in TALK or event.agent_id != MAIN or (type(event) is ToolFinished and event.effect == "write")
    )
