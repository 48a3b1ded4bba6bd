"""Named teammates and their mail, and the user's work tasks."""

from typing import Literal

from jace.agent_core.events import Event

LEAD = "lead"
"""The main agent's name in mail."""

MailKind = Literal["message", "plan", "shutdown"]
WorkState = Literal["open", "in-progress", "blocked", "done", "abandoned"]


class TeammateJoined(Event, frozen=True, kw_only=True):
    """The event's own agent is the teammate."""

    name: str
    role: str
    worktree: bool = False
    plan_first: bool = False
    """It changes nothing until the lead has approved its plan."""


class MailSent(Event, frozen=True, kw_only=True):
    """A `plan` or a `shutdown` is a request, which stays open until a mail names its id in `reply_to`."""

    id: str
    sender: str
    to: str
    text: str
    kind: MailKind = "message"
    reply_to: str = ""
    approve: bool = False


class MailRead(Event, frozen=True, kw_only=True):
    """These are in their recipient's conversation now."""

    ids: tuple[str, ...]


class WorkTaskChanged(Event, frozen=True, kw_only=True):
    """One of the project's work tasks was added or changed. The project's state file has them all."""

    id: str
    text: str
    state: WorkState
    note: str = ""
