"""The plain data that commands and queries give the panels of the full screen."""

from jace.agent_core.events import ContextMeasured
from jace.agent_core.events.data import Data
from jace.agent_core.events.display import Display, Page

COST_VIEWS = ("turns", "models", "agents", "misses", "requests", "project")


class Chart(Data, frozen=True):
    """A bar for each turn."""

    values: list[float]
    missed: list[bool]
    caption: str


class CostPage(Data, frozen=True, kw_only=True):
    page: Page
    total: str
    """What the session has cost."""
    usage: str
    """Its requests and tokens, in words."""
    chart: Chart


class ContextPage(Data, frozen=True, kw_only=True):
    page: Page
    measured: ContextMeasured
    summary: str
    pinned: tuple[str, ...]
    """The ids of the pinned items."""


class ReviewPage(Data, frozen=True, kw_only=True):
    """The changes of one turn or, with no `turn`, of the session."""

    id: int
    turn: int | None
    scope: str
    """The name of the turn, or `this session`."""
    files: tuple[Display, ...]
    unsaved: tuple[str, ...]
    """Notes on the changes that cannot be shown."""
    next_turn: int | None
    """The turn of the next scope: each earlier turn, and then the session again."""
    path: str = ""
    """The file to open at."""


class TaskAgents(Data, frozen=True, kw_only=True):
    """The agents that have worked on a task or reviewed it."""

    title: str
    agents: tuple[str, ...]
    worker: str
