"""The boards and the agents of a session as they stand now, and the signs for their states."""

import time
from typing import Literal

from jace.agent_core.events import (
    MAIN,
    Event,
    TurnEnded,
    TurnStarted,
)
from jace.agent_core.events.board_state import Board, Boards, Node
from jace.agent_core.events.roster import Roster
from jace.agent_core.events.talk import TALK
from jace.agent_core.events.tasks import ACTIVE, TaskState
from jace.agent_core.text import money

Tone = Literal["muted", "accent", "success", "warning", "error"]

SIGNS: dict[TaskState, tuple[str, Tone]] = {
    "pending": ("·", "muted"),
    "running": ("◐", "accent"),
    "reviewing": ("◎", "accent"),
    "done": ("✓", "success"),
    "failed": ("✗", "error"),
    "blocked": ("■", "warning"),
    "skipped": ("↷", "muted"),
    "cancelled": ("⊘", "warning"),
    "reverted": ("↶", "muted"),
}
"""No two share a sign, so none is told by its colour alone."""
KINDS = {"plan": "Plan", "team": "Team plan", "todo": "To-do"}


class Progress:
    def __init__(self) -> None:
        self.boards, self.roster = Boards(), Roster()

    def apply(self, event: Event) -> bool:
        """Returns whether anything that is shown may have changed."""
        return not self.unmoved_by(event) and self.boards.apply(event) | self.roster.apply(event)

    def unmoved_by(self, event: Event) -> bool:
        """A quick answer for most of a long session's events: the main agent's talk, with nobody else at work."""
        kind = type(event)
        return event.agent_id == MAIN and (
            kind in TALK or kind is TurnStarted or (kind is TurnEnded and not self._begun)
        )

    @property
    def _begun(self) -> bool:
        return bool(self.boards.by_id or self.roster.members or self.roster.askers)

    def doing(self, node: Node) -> str:
        """What the newest agent on a task is doing."""
        members = (self.roster.members.get(name) for name in reversed(node.agents) if node.state in ACTIVE)
        return next((member.doing for member in members if member and member.state == "running"), "")


def kind_of(board: Board) -> str:
    """The teammates' board works like a to-do list, and is the only one of that kind with a goal."""
    return "Teammates" if board.kind == "todo" and board.goal else KINDS[board.kind]


def has_clock(board: Board | None) -> bool:
    """Whether a time on it is running. An item of a to-do list stays in progress between turns, so it has none."""
    return board is not None and board.kind != "todo" and any(node.state in ACTIVE for node in board.nodes.values())


def standing(board: Board) -> str:
    """`2/4`, and whatever went wrong."""
    failed = sum(node.state == "failed" for node in board.nodes.values())
    ending = "interrupted" if board.interrupted else board.status if board.open else ""
    trouble = f"{failed} failed" if failed else ending if ending != "success" else ""
    return f"{len(board.finished)}/{len(board.nodes)}" + (f" · {trouble}" if trouble else "")


def figures(board: Board, node: Node) -> tuple[str, str]:
    """Its time and its cost, each empty until there is one."""
    timed = node.started and board.kind != "todo"
    return clock(node.elapsed(time.time())) if timed else "", money(node.cost) if node.cost else ""


def clock(seconds: float) -> str:
    """`7s`, `3m05s`, `2h10m`: narrow enough for a column."""
    minutes, rest = divmod(int(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"
