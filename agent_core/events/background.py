"""What a conversation hears of background tasks."""

from jace.agent_core.events import Event


class BackgroundQueued(Event, frozen=True, kw_only=True):
    """This conversation added or resumed the task, and so waits for its end."""

    task: str


class BackgroundEnded(Event, frozen=True, kw_only=True):
    task: str
    state: str
    news: str
    """What the user was told. The model is told at its next request."""
