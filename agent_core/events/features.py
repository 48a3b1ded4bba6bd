"""The events of the features that have only a few."""

from typing import Literal

from jace.agent_core.events import Event, Live
from jace.agent_core.text.language import marked, tr, tr_as

# Background tasks


class BackgroundQueued(Event, frozen=True, kw_only=True):
    """This conversation added or resumed a background task, and so waits for its end."""

    task: str


class BackgroundEnded(Event, frozen=True, kw_only=True):
    """The end of a background task has been announced in this conversation."""

    task: str
    state: str
    news: str
    """What the user was told. The model is told at its next request."""
    local_news: str = ""
    """`news` in the user's language, where that differs."""


# The browser


class BrowserChosen(Event, frozen=True, kw_only=True):
    """Which browser the session uses."""

    mode: Literal["off", "isolated", "shared"]
    port: int = 0
    """The port of a shared browser."""


# Git


class Committed(Event, frozen=True, kw_only=True):
    """Jace has made a git commit."""

    commit: str
    paths: tuple[str, ...]
    """Relative to the project."""


# Jobs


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
    """Its exit code, or `None` unless it ended by itself."""
    seconds: float = 0.0
    awaited: bool = False
    """Whether the model was waiting for it or stopped it, and so needs no reminder."""


# MCP

ServerState = Literal["starting", "ready", "restarting", "failed", "disabled"]


class ServersChanged(Live, frozen=True, kw_only=True):
    """An MCP server's state has changed, or what it offers."""

    states: dict[str, ServerState]


# Goals

Verdict = Literal["complete", "continue", "blocked"]


class GoalJudged(Event, frozen=True, kw_only=True):
    """What the judge of a goal decided."""

    goal: str
    verdict: Verdict
    reason: str = ""


# Skills


class SkillLoaded(Event, frozen=True, kw_only=True):
    """The agent has the skill's body, and may read its folder, until the conversation is cleared."""

    name: str
    folder: str


# Teams

LEAD = "lead"
"""The main agent's name in mail."""
THE_BOARD = marked("the board")
"""The sender of a claimed task."""


def mail_name(name: str) -> str:
    """A sender or recipient, as the user reads it."""
    return tr_as("team", "lead") if name == LEAD else tr(name) if name == THE_BOARD else name


MailKind = Literal["message", "plan", "shutdown"]
WorkState = Literal["open", "in-progress", "blocked", "done", "abandoned"]


class TeammateJoined(Event, frozen=True, kw_only=True):
    """A teammate has joined the team. It is the event's own agent."""

    name: str
    role: str
    worktree: bool = False
    plan_first: bool = False
    """Whether it may change nothing until the lead has approved its plan."""


class MailSent(Event, frozen=True, kw_only=True):
    """Mail between teammates. A `plan` or a `shutdown` stays open until a mail names its id in `reply_to`."""

    id: str
    sender: str
    to: str
    text: str
    kind: MailKind = "message"
    reply_to: str = ""
    approve: bool = False
    local_text: str = ""
    """`text` in the user's language, where Jace wrote it."""


class MailRead(Event, frozen=True, kw_only=True):
    """These mails have joined their recipient's conversation."""

    ids: tuple[str, ...]


class WorkTaskChanged(Event, frozen=True, kw_only=True):
    """One of the project's work tasks was added or changed. The project's state file has them all."""

    id: str
    text: str
    state: WorkState
    note: str = ""
