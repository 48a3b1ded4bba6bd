"""The ledger in full: a chart of the turns, and views that open down to single requests."""

from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup
from textual.content import Content
from textual.widgets import Static

from jace.agent_core.events import Spent
from jace.agent_core.events.client import Result
from jace.agent_core.events.display import Page
from jace.agent_core.events.ledger import Priced
from jace.agent_core.events.panels import COST_VIEWS, CostPage
from jace.agent_core.text.language import marked, tr, tr_as
from jace.app.tui.app import JaceApp
from jace.app.tui.panels.browser import Browser
from jace.widgets.key_button import KeyButton
from jace.widgets.turn_chart import TurnChart

_SIGNS = {"jace": ("!", "$warning"), "provider": ("○", "$text-muted"), "failed": ("↻", "$warning")}


_VIEW_NAMES = {
    "models": marked("Models"),
    "agents": marked("Agents"),
    "misses": marked("Misses"),
    "requests": marked("Requests"),
    "project": marked("Project"),
}


def _name_of(view: str) -> str:
    return tr_as("view", "Turns") if view == "turns" else tr(_VIEW_NAMES[view])


class CostBrowser(Browser):
    DEFAULT_CSS = """
    CostBrowser .views { margin: 1 0; }
    CostBrowser .views KeyButton { margin-right: 0; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(str(index + 1), f"view({index})") for index in range(len(COST_VIEWS))),
        Binding("right,tab", "next_view(1)"),
        Binding("left,shift+tab", "next_view(-1)"),
    ]
    ARROWS = marked("↑↓ move · ←→ views")
    FOLLOWS = (Spent, Priced)

    def __init__(self, app: JaceApp, start: str) -> None:
        self._total, self._chart = Static(), TurnChart()
        self._tabs = [KeyButton(str(number), _name_of(view)) for number, view in enumerate(COST_VIEWS, 1)]
        word, _, name = start.partition(" ")
        view = next((view for view in COST_VIEWS if view.startswith(word.lower())), "project")
        trail = [view, start] if name else [view]
        super().__init__(app, trail, self._total, HorizontalGroup(*self._tabs, classes="views"), self._chart)

    async def load(self, arguments: str) -> Page:
        shown = await self.session.query("cost_page", CostPage, arguments=arguments)
        self._total.update(
            Content.assemble((tr("Session cost {cost}", cost=shown.total), "bold"), (f"  {shown.usage}", "$text-muted"))
        )
        self._chart.show(shown.chart.values, shown.chart.missed, shown.chart.caption)
        self._chart.display = arguments == "turns" and bool(shown.chart.values)
        return shown.page

    def draw_sign(self, sign: str) -> Content:
        return Content.styled(*_SIGNS.get(sign, (" ", "")))

    async def describe(self) -> None:
        self._chart.point_at(self.table.cursor)
        for view, tab in zip(COST_VIEWS, self._tabs, strict=True):
            tab.set_class(view == self.trail[0], "-main")
            tab.set_label(_name_of(view))
        await super().describe()

    async def on_turn_chart_picked(self, message: TurnChart.Picked) -> None:
        if message.index == self.table.cursor:
            await self.action_open()
        else:
            self.table.move_to(message.index)

    async def action_view(self, index: int) -> None:
        await self.turn_to([COST_VIEWS[index]])

    async def action_next_view(self, step: int) -> None:
        await self.action_view((COST_VIEWS.index(self.trail[0]) + step) % len(COST_VIEWS))


async def show_cost(app: JaceApp, result: Result) -> None:
    await app.push_screen_wait(CostBrowser(app, result.data_as(str)))
