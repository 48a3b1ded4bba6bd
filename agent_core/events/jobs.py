"""Commands that go on in the background."""

from jace.agent_core.events import Event


class JobStarted(Event, frozen=True, kw_only=True):
    """A command outlives its call. This comes before the call's `ToolFinished`."""

    job: int
    call_id: str
    command: str
    log: str
    """The blob that holds its output."""
    cwd: str = ""
    """The folder that it runs in, relative to the project if it is inside. Empty for the project's own."""


class JobEnded(Event, frozen=True, kw_only=True):
    """The command and all that it started have ended. After a crash, the resumed session says so."""

    job: int
    call_id: str
    outcome: str
    """In words: `exit 1`, `stopped`."""
    code: int | None = None
    """`None` unless it ended by itself."""
    seconds: float = 0.0
    awaited: bool = False
    """The model was waiting for it or stopped it, so needs no reminder."""
