"""A background task, and how its end is worded."""

from pathlib import Path
from typing import Any, Literal

from jace.agent_core.events.data import Data
from jace.agent_core.text import one_line

State = Literal["queued", "running", "done", "failed", "cancelled", "interrupted"]

CUT_OFF = "The Jace that worked on it was stopped."


class Payer(Data, frozen=True, kw_only=True):
    """The run that queued a task under a spending cap."""

    run_id: str
    cap: float


class QueuedTask(Data, frozen=True, kw_only=True):
    number: int
    project: Path
    prompt: str
    flags: dict[str, Any]
    """The model and the restrictions of the run that added it, by dotted key."""
    payer: Payer | None
    state: State
    added: float
    ended: float
    listener: str
    """The session that waits for its end, if any."""
    session: str
    """The task's own session, once it has started."""
    worktree: str
    branch: str
    cancelling: bool
    answer: str
    remarks: str
    """Why it did not succeed, what it was denied, and what it cost."""

    @property
    def id(self) -> str:
        """Its number after a letter, which keeps it apart from the user's work tasks, which are plain numbers."""
        return f"b{self.number}"

    @property
    def over(self) -> bool:
        return self.state not in ("queued", "running")

    @property
    def headline(self) -> str:
        state = "has failed" if self.state == "failed" else f"is {self.state}"
        return f"Background task {self.id} {state}: {one_line(self.prompt, 100)}"

    @property
    def next_steps(self) -> list[str]:
        merge = f"Its work is kept (branch {self.branch}). /worktree merge {self.worktree} brings it in."
        resume = f"/task resume {self.id} goes on with it."
        steps = ((merge, self.worktree), (resume, self.state != "done"))
        return [step for step, applies in steps if applies and self.over]

    def news(self, characters: int) -> str:
        answer = self.answer.strip()
        if len(answer) > characters:
            answer = f"{answer[:characters]}… (/task log {self.id} has the rest)"
        return "\n".join(filter(None, [self.headline, answer, self.remarks, *self.next_steps]))
