"""Best of N: the events of a round of attempts at one task, and the round as folded from those."""

from string import ascii_uppercase

from msgspec import Struct, field

from jace.agent_core.events import Event, SessionStarted, Spent, Status
from jace.agent_core.events.checks import CheckRow
from jace.agent_core.events.ledger import Bill


class AttemptsStarted(Event, frozen=True, kw_only=True):
    """Several attempts at one task have begun."""

    round: str
    """Its id. The agent and the worktree of its attempt A are both called `attempt-ID-a`."""
    task: str
    models: tuple[str, ...]
    """One for each attempt."""


class AttemptEnded(Event, frozen=True, kw_only=True):
    """One of the attempts has ended, with the results of its checks."""

    attempt: str
    """Its letter."""
    status: Status
    answer: str = ""
    reason: str = ""
    local_reason: str = ""
    """`reason` in the user's language, where that differs."""
    checks: tuple[CheckRow, ...] = ()
    """How the project's checks stand on its files."""
    failures: int = 0
    """How many failures those have, old and new."""
    weakened: tuple[str, ...] = ()
    seconds: float = 0.0


class TieBroken(Event, frozen=True, kw_only=True):
    """One of the attempts that the checks rank alike was put first."""

    attempt: str
    reason: str
    local_reason: str = ""


class AttemptKept(Event, frozen=True, kw_only=True):
    """An attempt's changes have been written to the project."""

    attempt: str


class Attempt(Struct):
    letter: str
    name: str
    """The id of its agent, and the name of its worktree."""
    model: str
    bill: Bill = field(default_factory=Bill)
    ended: AttemptEnded | None = None
    """`None` while it runs, and after a cancel or a crash."""


class Round(Struct):
    id: str
    task: str
    attempts: dict[str, Attempt]
    """By letter."""
    preferred: TieBroken | None = None
    kept: str = ""


def attempt_name(round_id: str, letter: str) -> str:
    return f"attempt-{round_id}-{letter.lower()}"


def latest_round(before: Round | None, event: Event) -> Round | None:
    """A session's newest round after one more of its events."""
    match event:
        case SessionStarted():
            return None
        case AttemptsStarted():
            attempts = {
                letter: Attempt(letter, attempt_name(event.round, letter), model)
                for letter, model in zip(ascii_uppercase, event.models, strict=False)
            }
            return Round(event.round, event.task, attempts)
        case Spent() if before:
            for attempt in before.attempts.values():
                if attempt.name == event.agent_id:
                    attempt.bill += Bill.of(event)
        case AttemptEnded() if before and event.attempt in before.attempts:
            before.attempts[event.attempt].ended = event
        case TieBroken() if before:
            before.preferred = event
        case AttemptKept() if before and event.attempt in before.attempts:
            before.kept = event.attempt
    return before
